"""Compiles a Protobuf schema and its references, each given as text or in compiled form."""

import base64
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.type import date_pb2

from streams.decoding.registry.client import BadSchemaError, Definition, UnavailableError

_ROOT = "schema-of-the-message.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_RELATIVE_PATH = re.compile(r"(\w[\w.+-]*/)*\w[\w.+-]*")
_SECONDS = 60

# Registries let a schema import Google's and Confluent's types with no reference to them.
_GOOGLE_TYPES = Path(date_pb2.__file__).parent
_CONFLUENT_TYPES = Path(__file__).with_name("confluent")


def compiled(definition: Definition) -> FileDescriptor:
    texts = definition.references | {_ROOT: definition.text}
    try:
        files = _files(texts)
    except UnavailableError:
        # The schema is at fault if protoc compiles an empty one, and then fails on it again.
        _files({_ROOT: 'syntax = "proto3";'})
        try:
            files = _files(texts)
        except UnavailableError:
            raise BadSchemaError("protoc crashes or hangs on it") from None
    pool = DescriptorPool()
    for file in files.file:
        pool.Add(file)
    root: FileDescriptor = pool.FindFileByName(_ROOT)
    return root


def _files(texts: dict[str, str]) -> FileDescriptorSet:
    try:
        with tempfile.TemporaryDirectory(prefix="rearm-") as folder:
            return _run_protoc(Path(folder), texts)
    except (OSError, subprocess.SubprocessError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it was cut short"
        raise UnavailableError(f"protoc cannot be run in a temporary folder: {cause}") from None


def _run_protoc(folder: Path, texts: dict[str, str]) -> FileDescriptorSet:
    """It has a process of its own, because it writes to stderr and may abort."""
    sources, given = folder / "sources", FileDescriptorSet()
    sources.mkdir()
    for name, text in texts.items():
        if _BASE64.fullmatch(text):
            given.file.append(FileDescriptorProto.FromString(base64.b64decode(text)))
            given.file[-1].name = name
        elif _RELATIVE_PATH.fullmatch(name):
            (sources / name).parent.mkdir(parents=True, exist_ok=True)
            (sources / name).write_text(text, encoding="utf-8")
        else:
            raise BadSchemaError(f"it imports {name!r}, which is no plain relative path")
    (folder / "given").write_bytes(given.SerializeToString())
    command = [
        *(sys.executable, "-P", "-m", "grpc_tools.protoc", _ROOT, "--include_imports"),
        *(f"--descriptor_set_in={folder / 'given'}", f"--descriptor_set_out={folder / 'made'}"),
        f"--proto_path={sources}",
        f"--proto_path=google/type={_GOOGLE_TYPES}",
        f"--proto_path=confluent={_CONFLUENT_TYPES}",
    ]
    ended = subprocess.run(command, capture_output=True, cwd=sources, timeout=_SECONDS)
    if ended.returncode == 1:
        lines = ended.stderr.decode(errors="replace").splitlines()
        first = next((line for line in lines if "warning:" not in line), "")
        raise BadSchemaError(f"protoc says {first[:200]!r}")
    ended.check_returncode()
    return FileDescriptorSet.FromString((folder / "made").read_bytes())
