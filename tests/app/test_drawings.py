import numpy as np

from app.drawings import MAX_NEIGHBOURHOOD, MAX_NODES, draw_items
from core.graphs import from_arrays


def graph(edges, **arrays):
    return from_arrays({"x": np.ones(np.max(edges) + 1), "edges": np.array(edges), **arrays})


def test_a_node_is_drawn_with_two_hops_in_either_direction():
    path = [(n, n + 1) for n in range(8)]
    graphs = graph(path, nodes=np.array([0, 4]), node_ids=list("abcdefghi"))
    ((name, drawing),) = draw_items(graphs, 2, [1])
    assert (name, drawing.nodes, drawing.focus, drawing.truncated) == ("e", 5, [0], False)
    assert sorted(drawing.edges) == [(0, 1), (0, 2), (1, 3), (2, 4)]


def test_a_pair_has_both_ends_in_focus():
    ((_, drawing),) = draw_items(graph([(0, 1), (2, 3)], pairs=np.array([[1], [2]])), 1, [0])
    assert (drawing.nodes, drawing.focus) == (4, [0, 1])


def test_what_is_too_large_to_draw_is_cut_and_says_so():
    star = graph([(0, n) for n in range(1, 1000)])
    ((_, hub),), ((_, whole),) = draw_items(star, 1000, [0]), draw_items(star, 1, [0])
    assert (hub.nodes, hub.truncated) == (MAX_NEIGHBOURHOOD, True)
    assert (whole.nodes, whole.truncated) == (MAX_NODES, True)
