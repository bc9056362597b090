"""Makes and serves the archives from which a farm prepares its toolchain layers."""

import hashlib
import io
import tarfile


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tar_of(files, mode="w:gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def publish(web_server, path, data):
    (web_server.directory / path).parent.mkdir(parents=True, exist_ok=True)
    (web_server.directory / path).write_bytes(data)
    return f"http://{web_server.address}/{path}"


def mirror(original, url):
    return f'[[mirror]]\noriginal = "{original}"\nurl = "{url}"\n'


def layers_of(farm):
    return {layer["part"]: layer for layer in farm.json("layers")["layers"]}
