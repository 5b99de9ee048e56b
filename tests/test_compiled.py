from lsc_rllib.compiled import compiled


def test_it_compiles_with_nowhere_to_keep_a_cache():
    assert compiled(eval("lambda x: x + 1"))(1) == 2  # It has no file, and so no folder.
