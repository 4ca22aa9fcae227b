"""A bad file gives an `AutographError` that says what is wrong, and nothing else."""

import copy
import io
import json
import random
import zipfile

import numpy as np
import pytest

import autograph
from autograph import ArraySpec, AutographError
from saved_files import edit_graph, members_of, nodes_of, reloaded, zipped

WEIGHTS = np.eye(3) * 2
STREAM = np.random.RandomState(0)


def sample(x, options):
    kept = []
    for row in x[::2]:
        if row.sum() > options["floor"]:
            kept.append(np.linalg.inv(WEIGHTS) @ row)
        elif row[0] < -5:
            raise ValueError(f"low: {row[0]}")
    order = np.argsort(x[:, 0])
    x[order[0]] += STREAM.normal(size=3)
    return {"kept": kept, "top": x[order].max(axis=1), "flipped": np.flip(x)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    reloaded(sample, folder, ArraySpec((None, 3), float), {"floor": 0.5})
    return (folder / "saved.ag").read_bytes()


@pytest.fixture
def path(original, tmp_path):
    (tmp_path / "saved.ag").write_bytes(original)
    return tmp_path / "saved.ag"


def assert_refused(path, message):
    with pytest.raises(AutographError, match=message) as raised:
        autograph.load(path)
    assert str(path) in str(raised.value)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_truncated(path, original, kept):
    path.write_bytes(original[: int(len(original) * kept)])
    assert_refused(path, "is truncated")


@pytest.mark.parametrize(
    "content",
    [b"print(1)", npy(np.ones(3)), zipped({"x.npy": b""}), zipped({"graph.json": "[1]"})],
    ids=["text", "npy", "npz", "json"],
)
def test_foreign(path, content):
    path.write_bytes(content)
    assert_refused(path, "is not an autograph file")


def test_newer(path):
    edit_graph(path, lambda document: document.update(version=2, body=None))
    assert_refused(path, "format version 2, which is newer")


def test_a_flipped_bit_in_an_array(path, original):
    place = original.index(WEIGHTS.tobytes())
    path.write_bytes(original[:place] + b"\1" + original[place + 1 :])
    assert_refused(path, "is damaged.*CRC")


@pytest.mark.parametrize(
    "array",
    [
        npy(np.array([print], object)),
        npy(WEIGHTS).replace(b"(3, 3), }" + b" " * 9, b"(3, 9999999999), }"),
    ],
    ids=["pickle", "overstated"],
)
def test_an_array_is_checked_before_it_is_read(path, array):
    path.write_bytes(zipped({**members_of(path), "arrays/0.npy": array}))
    assert_refused(path, "is damaged: an? (dtype|array)")


def test_compression_is_accepted_within_the_limit(path):
    members = members_of(path)
    path.write_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    np.testing.assert_array_equal(autograph.load(path).state["WEIGHTS"], WEIGHTS)
    path.write_bytes(zipped({**members, "arrays/0.npy": bytes(2**25)}, zipfile.ZIP_DEFLATED))
    assert_refused(path, "is too large")


def test_nesting_is_limited_but_brackets_in_text_do_not_count(path):
    name = '\\"' + "[" * 1000 + "\\"
    edit_graph(path, lambda document: document.update(name=name))
    assert autograph.load(path).graph.name == name
    path.write_bytes(zipped({"graph.json": "[" * 100_000}))
    assert_refused(path, "nests too deeply")


def _set(op, /, **changes):
    return lambda document: next(nodes_of(document["body"], op)).update(changes)


def _set_attribute(op, **changes):
    return lambda document: next(nodes_of(document["body"], op))["attributes"].update(changes)


def _retype(old, new):
    def edit(document):
        for type_ in document["types"]:
            type_.update(new if old.items() <= type_.items() else {})

    return edit


@pytest.mark.parametrize(
    "edit",
    [
        _set("np.argsort", op="np.load"),
        _set("np.argsort", op="np.add.__call__"),
        _set("matmul", op="fused"),
        _set("matmul", inputs=[0]),
        _set("matmul", inputs=[0, 10_000]),
        _set("matmul", errstate={"call": "raise"}),
        _set_attribute("call", function="eval"),
        _set_attribute("call", function="print", reach="result"),
        _set_attribute("call", function="method_call", args=["", "__reduce__"], reach="output"),
        _set_attribute(
            "call", function="method_call", args=["{0:{0.a}}", "format"], reach="output"
        ),
        _set_attribute("call", args=[{"name": "os.system"}]),
        _set_attribute("draw", method="__reduce__"),
        _set_attribute("greater", shapes_checked=True),
        _set_attribute("size", axis=5),
        _set_attribute("view", index=["int"] * 4),
        _retype({"shape": [3], "array": "<f8"}, {"shape": [300]}),
        _retype({"shape": [3], "array": "<f8"}, {"array": "|O"}),
        _retype({"shape": [3, 3]}, {"order": [0, 0]}),
        lambda document: document["parts"].pop(),
        lambda document: document["objects"][1]["state"]["dict"][1][1]["dict"][1].__setitem__(
            1, 9999
        ),
    ],
)
def test_a_graph_that_breaks_a_rule(path, edit):
    edit_graph(path, edit)
    assert_refused(path, "is damaged")


def test_names_stay_text(path):
    def rename(document):
        document["name"] = 'f"):\n  raise SystemExit #'
        for node in nodes_of(document["body"]):
            for output in node.get("outputs", ()):
                output[1] = document["name"]

    edit_graph(path, rename)
    with np.errstate(all="raise"):
        assert len(autograph.load(path)(np.ones((3, 3)), {"floor": 0.5})["kept"]) == 2
    assert len(autograph.load(path)(np.ones((3, 3)), {"floor": 0.5})["kept"]) == 2


def test_false_claims_about_views_and_writes_change_nothing(tmp_path):
    def scramble(x):
        y = x * 2
        flipped, before = np.fliplr(y), y + 1
        np.put(y, [0], 7.0)
        return flipped + 0, before, y + 1

    def deny(document):
        for node in nodes_of(document["body"]):
            if "views" in node.get("attributes", ()):
                node["attributes"].update(views=[], writes=[])

    reloaded(scramble, tmp_path, WEIGHTS)
    edit_graph(tmp_path / "saved.ag", deny)
    np.testing.assert_array_equal(autograph.load(tmp_path / "saved.ag")(WEIGHTS), scramble(WEIGHTS))


@pytest.mark.parametrize(
    "lie", [{"shape": [2]}, {"array": "|i1"}, {"shape": [2, 2], "order": [0, 1]}]
)
def test_a_false_result_type_never_reaches_native_memory(tmp_path, lie):
    def shuffled(rng):
        return rng.permutation(5000)

    def misdeclare(document):
        _retype({"shape": [5000]}, lie)(document)
        next(nodes_of(document["body"], "draw"))["attributes"]["type"].update(lie)

    reloaded(shuffled, tmp_path, np.random.default_rng(0))
    edit_graph(tmp_path / "saved.ag", misdeclare)
    with pytest.raises(AutographError, match="the graph needs"):
        autograph.load(tmp_path / "saved.ag")(np.random.default_rng(0))


def test_a_placeholder_that_is_used_has_memory_behind_it(tmp_path):
    def unset(document):
        node = next(nodes_of(document["body"], "multiply"))
        declared = document["types"][node["outputs"][0][0]]
        node.update(op="undefined", inputs=[], attributes={"type": declared})

    def refill(x):
        y = x * 2
        y[:] = 1
        return y.sum()

    reloaded(refill, tmp_path, np.ones(5000))
    edit_graph(tmp_path / "saved.ag", unset)
    assert autograph.load(tmp_path / "saved.ag")(np.ones(5000)) == 5000


def loads_or_is_refused(path, content):
    path.write_bytes(content)
    try:
        autograph.load(path)
    except AutographError:
        return False
    return True


def test_mutated_bytes(path, original):
    choices = random.Random(0)
    for _ in range(400):
        content = bytearray(original)
        for _ in range(choices.randint(1, 3)):
            # The zip's own records are at the two ends.
            place = choices.choice([choices.randrange(len(content)), choices.randrange(-200, 60)])
            content[place : place + choices.choice([0, 1, 1, 1, 9])] = choices.randbytes(1)
        loads_or_is_refused(path, content)


def slots_of(data):
    for key in data if isinstance(data, dict) else range(min(len(data), 40)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots_of(data[key])


def test_mutated_documents(path):
    members, choices = members_of(path), random.Random(0)
    oddities = [None, True, -1, 0, 1, 2, 3, 2**63, 1.5, "", "\0", "\ud800", [], {}, [[]], {"a": 1}]
    loaded = 0
    for _ in range(400):
        document = json.loads(members["graph.json"])
        slots = list(slots_of(document))
        (holder, key), (other, other_key) = choices.sample(slots, 2)
        if choices.random() < 0.2:
            del holder[key]
        else:
            holder[key] = choices.choice([*oddities, *[copy.deepcopy(other[other_key])] * 8])
        loaded += loads_or_is_refused(path, zipped({**members, "graph.json": json.dumps(document)}))
    assert 0 < loaded < 200


def test_a_generator_s_state_is_not_unpacked_from_a_range(path):
    def edit(document):
        (stream,) = (each for each in document["objects"] if "generator" in each)
        stream.update(generator={"name": "random.Random"}, state=[2, {"range": [0, 625, 1]}, None])

    edit_graph(path, edit)
    assert_refused(path, "a generator's state is invalid")
