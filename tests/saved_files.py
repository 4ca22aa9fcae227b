"""Round trips through a saved file, and edits to one."""

import io
import json
import zipfile

import autograph


def reloaded(fn, folder, *args, **kwargs):
    """`fn` traced for these arguments or specs, saved, and loaded again."""
    function = fn if isinstance(fn, autograph.Function) else autograph.function(fn)
    autograph.save(function.get_concrete_function(*args, **kwargs), folder / "saved.ag")
    return autograph.load(folder / "saved.ag")


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def edit_graph(path, edit):
    """Rewrite the file, after `edit` has changed its JSON document in place."""
    members = members_of(path)
    document = json.loads(members["graph.json"])
    edit(document)
    path.write_bytes(zipped({**members, "graph.json": json.dumps(document)}))


def nodes_of(block, op=None):
    for node in block["nodes"]:
        if op in (None, node["op"]):
            yield node
        for nested in node.get("blocks", ()):
            yield from nodes_of(nested, op)
