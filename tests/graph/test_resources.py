import pytest

from frugalink.engine.paper_benefit import PAPER_TYPES
from frugalink.errors import InputError
from frugalink.graph import ResourceType, TypeGraph


@pytest.mark.parametrize(
    ("record_count", "vertex_count", "edge_count"), [(153, 117_657, 140_760), (462, 1_069_068, 1_281_588)]
)
def test_paper_graph_has_vertex_and_edge_counts_of_table_1(record_count, vertex_count, edge_count):
    graph = TypeGraph(PAPER_TYPES).expand(record_count, record_count)
    assert (len(graph), graph.edge_count) == (vertex_count, edge_count)


def test_pair_vertex_depends_on_vertices_of_its_records():
    graph = TypeGraph(reversed(PAPER_TYPES)).expand(3, 4, pairs=([2, 0], [1, 3]))
    get_vertices = graph.vertices
    expected_parents = [get_vertices("search(a)")[2], get_vertices("search(b)")[1], get_vertices("search(a and b)")[0]]
    assert graph.get_parents(get_vertices("cosine(a, b)")[0]).tolist() == expected_parents
    assert graph.get_children(get_vertices("search(a)")[1]).tolist() == [get_vertices("hitcount(a)")[1]]
    edges = {(parent, vertex) for vertex in range(len(graph)) for parent in graph.get_parents(vertex)}
    assert edges == {(vertex, child) for vertex in range(len(graph)) for child in graph.get_children(vertex)}
    assert all(parent < child for parent, child in edges)
    assert graph.cost.tolist() == [graph.types[type_index].price for type_index in graph.type_of]


def test_symmetric_pair_vertex_depends_on_both_records():
    types = TypeGraph([ResourceType("page", "left", 1), ResourceType("cosine", "pair", 0, ("page",))])
    graph = types.expand(3, symmetric=True)
    assert [graph.get_parents(vertex).tolist() for vertex in graph.vertices("cosine")] == [[0, 1], [0, 2], [1, 2]]


def test_group_type_inherits_size_from_parent():
    types = TypeGraph([ResourceType("batch", "group", 1), ResourceType("page", "group", 2, ("batch",))])
    graph = types.expand(10**6, 10**6, groups={"batch": 2})
    assert [graph.get_parents(vertex).tolist() for vertex in graph.vertices("page")] == [[0], [1]]
    with pytest.raises(InputError, match="as many groups"):
        types.expand(1, 1, groups={"batch": 2, "page": 3})


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ([("a", "left", 1, ("b",)), ("b", "left", 1, ("a",))], "cycle: a -> b -> a"),
        ([("a", "left", 1, ("b",))], "'b', which is not declared"),
        ([("a", "left", 1), ("a", "right", 1)], "declared 2 times"),
        ([("a", "left", -1)], "price"),
        ([("a", "left", float("nan"))], "price"),
        ([("a", "row", 1)], "per='row'"),
        ([("a", "pair", 1), ("b", "left", 1, ("a",))], "cannot depend on 'a'"),
    ],
)
def test_type_graph_error_names_invalid_type(types, message):
    with pytest.raises(InputError, match=message):
        TypeGraph(ResourceType(*arguments) for arguments in types)


def test_expand_rejects_out_of_range_pairs_and_oversized_graph():
    with pytest.raises(InputError, match=r"rows in range\(2\)"):
        TypeGraph(PAPER_TYPES).expand(2, 2, pairs=([0], [2]))
    with pytest.raises(InputError, match="too large"):
        TypeGraph(PAPER_TYPES).expand(10**6, 10**6)
