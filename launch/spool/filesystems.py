"""Tells a node's own disks from network file systems, on which shared mappings stall."""

import os

_NETWORK_TYPES = """
    nfs nfs4 lustre gpfs beegfs panfs wekafs dvs ceph glusterfs pvfs2 cifs smb3 afs 9p virtiofs fuse
"""
#: A rootless container's root, which is local although it is FUSE.
_LOCAL_FUSE = "fuse.fuse-overlayfs"


def type_of(path: str, mounts: str = "/proc/self/mounts") -> str:
    """The type of the file system that holds `path`, or would if it were created."""
    path, longest, found = os.path.realpath(path) + "/", 0, "unknown"
    with open(mounts, errors="surrogateescape") as file:
        for line in file:
            _, point, kind, *_ = line.split(" ")
            point = point.replace("\\040", " ").rstrip("/") + "/"
            # A later mount covers an earlier one at the same place, as NFS covers autofs.
            if path.startswith(point) and len(point) >= longest:
                longest, found = len(point), kind
    return found


def is_network(kind: str) -> bool:
    return kind.partition(".")[0] in _NETWORK_TYPES.split() and kind != _LOCAL_FUSE


def local_directory() -> str | None:
    """Where a node can keep a spool."""
    for folder in (os.environ.get("TMPDIR"), "/tmp", "/dev/shm"):
        if folder and os.access(folder, os.W_OK | os.X_OK) and not is_network(type_of(folder)):
            return folder
    return None
