"""The exact top k without scoring every posting, after MaxScore (Turtle and Flood, 1995).

Documents are taken a window at a time. Once k have been found, the terms whose highest possible
scores sum to well below the k-th best are *minor*: alone they lift no document into the top. Only
the other terms' postings are read in full, and minor ones are looked up where they could matter.
"""

import heapq

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled

Postings = tuple[np.ndarray, np.ndarray, np.ndarray]  # by term: start, documents, values

_FIRST_WINDOW, _WIDEST_WINDOW = 512, 32768  # it doubles, and its scores stay in the cache
_BLOCK = 64
# Of the k-th best score. MaxScore has 1, which reads the fewest postings but looks up the most.
_MINOR_SHARE = 0.5
_ROUNDING = 2.0**-22  # for each term: more than single precision can add to a sum, or take away


@compiled(nogil=True)
def contenders(
    by_term: Postings,
    ceilings: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    size: int,
    depth: int,
    without: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Documents that include the best `depth` and their ties, and their scores.

    Args:
        ceilings: each term's highest value, or 0 until it is needed and filled in here.
        weights: positive, in single precision.
    """
    start, documents, values = by_term
    bounds, costs = np.empty(len(terms)), np.empty(len(terms))
    for k, term in enumerate(terms):
        if ceilings[term] == 0:
            ceilings[term] = values[start[term] : start[term + 1]].max()
        bounds[k] = weights[k] * ceilings[term]
        costs[k] = (start[term + 1] - start[term]) / bounds[k]
    order = np.argsort(costs)  # last come the terms with the most postings for the least score
    found = _skim(by_term, terms[order], weights[order], bounds[order], size, depth, without)
    # Summed again in the query's order, so that the last digit is that of a full search.
    scores = np.zeros(len(found), np.float32)
    for k, term in enumerate(terms):
        at, end = start[term], start[term + 1]
        for place, document in enumerate(found):
            at = _seek(documents, at, end, document)
            if at < end and documents[at] == document:
                scores[place] += weights[k] * values[at]
    return found, scores


@compiled()
def _skim(
    by_term: Postings,
    terms: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    size: int,
    depth: int,
    without: int,
) -> np.ndarray:
    """In rising order, the documents within rounding of the best `depth`."""
    start, documents, values = by_term
    cursors, ends = start[terms], start[terms + 1]
    rest = np.zeros(len(terms) + 1)  # the most that the terms from each on can add
    for k in range(len(terms) - 1, -1, -1):
        rest[k] = rest[k + 1] + bounds[k]
    sums = np.zeros(_WIDEST_WINDOW, np.float32)
    places = np.empty(_WIDEST_WINDOW, np.int64)
    best, found = [0.0] * depth, [(0, 0.0)][:0]
    bar, major, begin, width = 0.0, len(terms), 0, _FIRST_WINDOW
    while begin < size:
        while major and rest[major - 1] < _MINOR_SHARE * bar:
            major -= 1
        for k in range(major):
            first, weight = cursors[k], weights[k]
            cursors[k] = _seek(documents, first, ends[k], begin + width)
            for at in range(np.uint64(first), np.uint64(cursors[k])):
                sums[np.uint64(documents[at] - begin)] += weight * values[at]
        for place in places[: _places_above(sums[:width], np.float32(bar - rest[major]), places)]:
            document, score, k = begin + place, np.float64(sums[place]), major
            while k < len(terms) and score + rest[k] >= bar:
                at = cursors[k] = _seek(documents, cursors[k], ends[k], document)
                if at < ends[k] and documents[at] == document:
                    score += weights[k] * values[at]
                k += 1
            if score >= bar and document != without:
                found.append((document, score))
                if score > best[0]:
                    heapq.heapreplace(best, score)
                    bar = best[0] * (1 - _ROUNDING * (len(terms) + 4))
        sums[:width] = 0
        begin, width = begin + width, min(2 * width, _WIDEST_WINDOW)
    return np.array([document for document, score in found if score >= bar])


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
