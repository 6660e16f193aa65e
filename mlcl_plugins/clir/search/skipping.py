"""The exact top k without scoring every posting, after MaxScore (Turtle and Flood, 1995).

Documents are taken a window at a time. Once k have been found, the groups of terms whose highest
possible scores sum to well below the k-th best are *minor*: alone they lift no document into the
top. Only the others' postings are read in full, and minor ones are looked up where they matter.
"""

import heapq

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled

Postings = tuple[np.ndarray, np.ndarray, np.ndarray]  # by term: start, documents, values
# Terms, their positive weights, where each group of terms starts, and the tie breaker.
GroupedQuery = tuple[np.ndarray, np.ndarray, np.ndarray, np.float32]

_FIRST_WINDOW, _WIDEST_WINDOW = 512, 32768  # it doubles, and its scores stay in the cache
_BLOCK = 64
# Of the k-th best score. MaxScore has 1, which reads the fewest postings but looks up the most.
_MINOR_SHARE = 0.5
_ROUNDING = 2.0**-22  # for each term: more than single precision can add to a sum, or take away


@compiled(nogil=True)
def contenders(
    by_term: Postings,
    ceilings: np.ndarray,
    query: GroupedQuery,
    size: int,
    depth: int,
    without: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Documents that include the best `depth` and their ties, and their scores.

    Args:
        ceilings: each term's highest value, or 0 until it is needed and filled in here.
    """
    (start, _, values), (terms, weights, group_start, tie_breaker) = by_term, query
    groups = len(group_start) - 1
    bounds, postings = np.zeros(groups), np.zeros(groups)
    for group in range(groups):
        best = np.float32(0)
        for k in range(group_start[group], group_start[group + 1]):
            term = terms[k]
            if ceilings[term] == 0:
                ceilings[term] = values[start[term] : start[term + 1]].max()
            bounds[group] += _gain(weights[k] * ceilings[term], best, tie_breaker)
            best = max(best, weights[k] * ceilings[term])
            postings[group] += start[term + 1] - start[term]
    order = np.argsort(postings / bounds)  # last come those with most postings for the least score
    found = _skim(by_term, query, order, bounds[order], size, depth, without)
    # Summed again in the query's order, so that the last digit is that of a full search.
    scores, cursors = np.zeros(len(found), np.float32), start[terms]
    for group in range(groups):
        _look_up(by_term, query, group, cursors, found, scores)
    return found, scores


@compiled()
def _skim(
    by_term: Postings,
    query: GroupedQuery,
    order: np.ndarray,
    bounds: np.ndarray,
    size: int,
    depth: int,
    without: int,
) -> np.ndarray:
    """In rising order, the documents within rounding of the best `depth`."""
    (start, documents, _), (terms, _, group_start, _) = by_term, query
    cursors, firsts = start[terms], start[terms]
    rest = np.zeros(len(order) + 1)  # the most that the groups from each on can add
    for k in range(len(order) - 1, -1, -1):
        rest[k] = rest[k + 1] + bounds[k]
    sums, strongest = np.zeros(_WIDEST_WINDOW, np.float32), np.zeros(_WIDEST_WINDOW, np.float32)
    places = np.empty(_WIDEST_WINDOW, np.int64)
    best, found = [0.0] * depth, [(0, 0.0)][:0]
    bar, major, begin, width = 0.0, len(order), 0, _FIRST_WINDOW
    while begin < size:
        while major and rest[major - 1] < _MINOR_SHARE * bar:
            major -= 1
        for group in order[:major]:
            for k in range(group_start[group], group_start[group + 1]):
                firsts[k] = cursors[k]
                cursors[k] = _seek(documents, firsts[k], start[terms[k] + 1], begin + width)
            add_group(by_term, query, group, firsts, cursors, begin, sums, strongest)
        hopeful = places[: _places_above(sums[:width], np.float32(bar - rest[major]), places)]
        left, scores = begin + hopeful, sums[hopeful]
        for k in range(major, len(order)):
            if len(left):
                _look_up(by_term, query, order[k], cursors, left, scores)
                may_win = scores + rest[k + 1] >= bar
                left, scores = left[may_win], scores[may_win]
        for place, document in enumerate(left):
            score = np.float64(scores[place])
            if score >= bar and document != without:
                found.append((document, score))
                if score > best[0]:
                    heapq.heapreplace(best, score)
                    bar = best[0] * (1 - _ROUNDING * (2 * len(terms) + 4))
        sums[:width] = 0
        begin, width = begin + width, min(2 * width, _WIDEST_WINDOW)
    return np.array([document for document, score in found if score >= bar])


@compiled()
def add_group(
    by_term: Postings,
    query: GroupedQuery,
    group: int,
    firsts: np.ndarray,
    ends: np.ndarray,
    begin: int,
    sums: np.ndarray,
    best: np.ndarray,
) -> None:
    """Add a group's scores to `sums`, which starts at the document `begin`.

    Args:
        firsts, ends: for each term, the postings that count.
        best: zeros, in the shape of `sums`. They are zeros again in the end.
    """
    (_, documents, values), (_, weights, group_start, tie_breaker) = by_term, query
    members = range(group_start[group], group_start[group + 1])
    if len(members) == 1:
        k, weight = members.start, weights[members.start]
        for at in range(np.uint64(firsts[k]), np.uint64(ends[k])):
            sums[np.uint64(documents[at] - begin)] += weight * values[at]
        return
    for k in members:
        weight = weights[k]
        for at in range(np.uint64(firsts[k]), np.uint64(ends[k])):
            place, own = np.uint64(documents[at] - begin), weight * values[at]
            sums[place] += _gain(own, best[place], tie_breaker)
            best[place] = max(best[place], own)
    for k in members:
        for at in range(np.uint64(firsts[k]), np.uint64(ends[k])):
            best[np.uint64(documents[at] - begin)] = 0


@compiled()
def _look_up(
    by_term: Postings,
    query: GroupedQuery,
    group: int,
    cursors: np.ndarray,
    wanted: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add a group's scores to those of some rising documents. Its terms' cursors move along."""
    (start, documents, values), (terms, weights, group_start, tie_breaker) = by_term, query
    best = np.zeros(len(wanted), np.float32)
    for k in range(group_start[group], group_start[group + 1]):
        at, end = cursors[k], start[terms[k] + 1]
        for place, document in enumerate(wanted):
            at = _seek(documents, at, end, document)
            if at < end and documents[at] == document:
                scores[place] += _gain(weights[k] * values[at], best[place], tie_breaker)
                best[place] = max(best[place], weights[k] * values[at])
        cursors[k] = at


@compiled()
def _gain(own: np.float32, best: np.float32, tie_breaker: np.float32) -> np.float32:
    """What a term adds to its group, whose best term so far scores `best`."""
    return max(own - best, np.float32(0)) + tie_breaker * min(own, best)


@compiled()
def _places_above(sums: np.ndarray, bar: np.float32, places: np.ndarray) -> int:
    """Fill `places`, and return their number. Most blocks have none, which SIMD finds at once."""
    count = 0
    for begin in range(0, len(sums), _BLOCK):
        block, above = sums[begin : begin + _BLOCK], False
        for place in range(len(block)):
            above |= block[place] > bar
        if above:
            for place in range(len(block)):
                places[count] = begin + place
                count += block[place] > bar
    return count


@compiled()
def _seek(documents: np.ndarray, at: int, end: int, wanted: int) -> int:
    """The first place from `at` on whose document is not below `wanted`, or `end`. It gallops."""
    step = 1
    while at + step < end and documents[np.uint64(at + step)] < wanted:
        at, step = at + step, 2 * step
    end = min(at + step, end)
    while at < end:
        middle = (at + end) >> 1
        if documents[np.uint64(middle)] < wanted:
            at = middle + 1
        else:
            end = middle
    return at
