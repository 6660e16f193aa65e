import torch
from toy_dialog import (
    generate,
    hypotheses,
)


def test_mmi_with_zero_weights_keeps_the_unnormalised_order(toy):
    beam = ["--beam", 8, "--nbest", 8]
    plain = hypotheses(generate(toy, *beam, "--unnormalized"))
    mmi = [*beam, "--mmi-path", toy.reverse, "--mmi-length-bonus", 0, "--mmi-weight"]
    assert hypotheses(generate(toy, *mmi, 0)) == plain
    assert hypotheses(generate(toy, *mmi, 2)) != plain


def test_reranking_keeps_lists_of_unequal_length_apart():
    from types import SimpleNamespace

    from mlcl_plugins.generators.reranking import Reranker

    class Reversing(Reranker):
        def rescore(self, queries, owners, responses, scores):
            return {"score": -scores, "query": queries[owners, 0]}

    beams = [
        [{"tokens": torch.tensor([word, 2]), "score": torch.tensor(-word / 10)} for word in words]
        for words in ([4, 5, 6], [7], [8, 9])
    ]
    generator = Reversing(SimpleNamespace(eos=2, generate=lambda *_: beams))
    found = generator.generate([], {"net_input": {"src_tokens": torch.tensor([[10], [20], [30]])}})
    assert [[(int(h["query"]), int(h["tokens"][0])) for h in beam] for beam in found] == [
        [(10, 6), (10, 5), (10, 4)],
        [(20, 7)],
        [(30, 9), (30, 8)],
    ]
