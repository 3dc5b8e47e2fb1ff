import pytest

MARK = {"type": "ephemeral"}
LONG = "word " * 500
SYSTEM = [{"type": "text", "text": LONG, "cache_control": MARK}]


@pytest.fixture
def usage(fake, ask):
    """The tokens read from the cache, written to it, and neither."""
    fake.script(lambda request: "Fine.")

    def usage(*messages, **options):
        used = ask(*messages, **{"cache_control": MARK, **options}).usage
        return used.cache_read_input_tokens, used.cache_creation_input_tokens, used.input_tokens

    return usage


def test_a_longer_conversation_reads_what_the_last_step_wrote(usage):
    _, written, _ = first = usage(LONG)
    assert first == (0, pytest.approx(len(LONG) / 4, abs=10), 0)
    assert usage(LONG, {"role": "assistant", "content": "Fine."}, "More") == (written, 16, 0)


def test_only_the_prefix_up_to_a_breakpoint_is_cached(usage):
    _, written, rest = usage("One", system=SYSTEM, cache_control=None)
    assert usage("Two", system=SYSTEM, cache_control=None) == (written, 0, rest)
    assert rest > 0


def test_a_prefix_below_the_models_minimum_is_not_cached(usage):
    assert usage("Short")[:2] == usage(LONG, model="claude-haiku-4-5")[:2] == (0, 0)


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
def test_reads_look_back_twenty_positions(usage, added, hit):
    usage(LONG)
    assert bool(usage(LONG, *["More"] * added)[0]) is hit


def test_parallel_calls_and_their_results_are_one_position_each(usage):
    calls = [{"type": "tool_use", "id": f"t{n}", "name": "ping", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": call["id"]} for call in calls]
    written = usage(LONG)[1]
    assert usage(LONG, {"role": "assistant", "content": calls}, {"role": "user", "content": results})[0] == written


def test_key_order_in_tool_input_matters(usage):
    def step(arguments):
        call = {"type": "tool_use", "id": "t1", "name": "ping", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": "t1"}
        return usage(LONG, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]})

    assert [bool(step(each)[0]) for each in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2})] == [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "keeps_system"),
    [
        ({"tool_choice": {"type": "none"}}, True),
        ({"thinking": {"type": "adaptive"}}, True),
        ({"output_config": {"effort": "low"}}, True),
        ({"model": "claude-sonnet-5-6"}, False),
        ({"tools": [{"name": "ping", "input_schema": {"type": "object"}}]}, False),
    ],
)
def test_a_change_loses_its_part_of_the_cache(usage, change, keeps_system):
    system = usage("Go", system=SYSTEM, cache_control=None)[1]
    usage(LONG, system=SYSTEM)
    assert usage(LONG, system=SYSTEM, **change)[0] == (system if keeps_system else 0)


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
def test_an_entry_lives_for_its_ttl_after_the_last_hit(fake, usage, monkeypatch, ttl, seconds):
    times = iter([0, seconds - 1, 2 * seconds - 2, 3 * seconds])
    monkeypatch.setattr("stead.testing.model.monotonic", lambda: next(times))
    reads = [usage(LONG, cache_control={**MARK, "ttl": ttl})[0] for _ in range(4)]
    assert [bool(read) for read in reads] == [False, True, True, False]
    assert fake.requests[0].usage["cache_creation"][f"ephemeral_{ttl}_input_tokens"] == reads[1]


def test_an_image_costs_the_same_at_any_size(usage):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA" * 50_000}}
    assert sum(usage({"role": "user", "content": [image]})) == 1500
