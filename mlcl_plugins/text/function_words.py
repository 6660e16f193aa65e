"""Words of a query that say nothing of its subject, and so need no translation."""

import functools

from mlcl_plugins.text.analyser import Analyser

# As the analyser gives them: particles, auxiliaries, light verbs and demonstratives.
_UNSPACED = {
    "ja": "の に は を が と で も へ や か な ね よ ば て し から まで より など ので のに だけ "
    "ほど ながら たり つつ って という として について において における によって により による "
    "に対して に対する に関する とともに た だ です ます ない ぬ う ん れる られる せる させる "
    "する ある いる なる おる できる こと もの ため よう これ それ あれ この その あの また "
    "および 及び または 又は あるいは もしくは お ご ら",
    "zh": "的 地 得 了 着 过 是 在 和 与 及 或 或者 而 但 但是 也 都 就 又 还 把 被 对 从 向 于 以 "
    "为 之 其 所 这 那 这个 那个 这些 那些 个 吗 呢 吧 啊 什么 哪 哪个 哪些 怎么 如何 有 一个",
}
# What the stop lists lack, and a dictionary knows only from idioms, such as il y a.
_UNLISTED = {"fr": "a avoir ceci cela cet cette dont être leurs où ça"}


@functools.lru_cache(16)
def function_words(analyser: Analyser) -> frozenset[str]:
    """Among the analyser's `words`. A language without a list has none."""
    if analyser.pretokenized:
        return frozenset()
    listed = analyser.with_usual_stopwords().stopwords
    words = {word for entry in listed for word in analyser.words(entry)}
    return frozenset(words.union((_UNSPACED | _UNLISTED).get(analyser.language, "").split()))
