"""Pairs a picture or a video with its companions: its sidecars, its RAW file, and a Live Photo's video."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from index.facts.moments import parsed
from index.records.types import Item

Role = Literal["picture", "raw", "video", "sidecar"]

_SUPPLEMENT = "supplemental-metadata"
_TAKEOUT_NAME = re.compile(r"(.*?)(\(\d+\))?\.json", re.DOTALL)
_TAKEOUT_CUT = 46  # Takeout cuts a sidecar's name to this many characters, before ".json".
_STEM_COMPARED = 40  # A stem is never cut shorter than this.
_MEDIA_SUFFIX = re.compile(
    r"\.(jpe?g|png|gif|webp|hei[cf]|avif|tiff?|bmp|cr[23]|nef|arw|dng|orf|rw2|raf|mov|mp4|m4v|3gp|avi|mkv|webm|m2?ts|mpe?g|wmv)$"
)
_EDITED = re.compile(
    r"-(edited|bearbeitet|modifié|editado|editada|modificato|bewerkt|edytowane|redigerad|redigeret|redigert|muokattu|upraveno"
    r"|изменено|編集済み|수정됨|已修改)(?=(\(\d+\))?$)"
)
_LIVE_SECONDS = 6
_LIVE_BYTES = 6 << 20  # For a video whose length is not known.


class Member(NamedTuple):
    """An item that may have a companion, or be one."""

    item: Item
    role: Role
    name: str  # In lower case.

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name


class Pairs(NamedTuple):
    companion_of: dict[int, int]
    # The companions that lend their facts to each file, sidecars first. An edited copy borrows its original's sidecar.
    lenders: dict[int, list[int]]


def role_of(item: Item) -> Role | None:
    if item.about.get("sidecar") in ("xmp", "takeout"):
        return "sidecar"
    media_type = item.origin.media[0].type if item.origin.is_file else ""
    if media_type.startswith("image/"):
        return "raw" if media_type == "image/x-raw" else "picture"
    return "video" if media_type.startswith("video/") else None


def member(item: Item) -> Member | None:
    role = role_of(item)
    return Member(item, role, item.path.rpartition("/")[2].lower()) if role else None


def group_names(each: Member) -> set[str]:
    """Returns texts of which any two items that belong together share at least one."""
    item = each.item
    stems = [_stem(name) for name in _described(each)] if each.role == "sidecar" else [each.stem]
    names = {_EDITED.sub("", stem)[:_STEM_COMPARED] for stem in stems}
    if isinstance(content_id := item.about.get("content_id"), str):
        names.add(f"/{content_id}")
    archive = item.about.get("archive") if item.origin.inside else ""
    return {f"{archive}/{item.path.rpartition('/')[0]}/{name}" for name in names}


def _stem(name: str) -> str:
    return _MEDIA_SUFFIX.sub("", name)


def _described(sidecar: Member) -> list[str]:
    """Returns the names, with or without a suffix, that the sidecar's file may have. The likeliest is first."""
    name, copy = sidecar.stem, ""
    if takeout := _TAKEOUT_NAME.fullmatch(sidecar.name):
        name, copy = takeout[1], takeout[2] or ""
        start, dot, ending = name.rpartition(".")
        name = start if dot and _SUPPLEMENT.startswith(ending) else name
    # The second IMG.jpg of a folder is IMG(1).jpg, but its sidecar is IMG.jpg(1).json, and still describes "IMG.jpg".
    said = sidecar.item.about.get("describes")
    names = [name, *([said.lower().rpartition("/")[2]] if isinstance(said, str) and said else [])]
    return [_stem(each) + copy + each[len(_stem(each)) :] for each in names]


def _files_of(sidecar: Member, files: Mapping[int, Member]) -> list[int]:
    """Returns the files that a sidecar describes, and then their edited copies."""
    described = _described(sidecar)
    for name in described:
        stem = _stem(name)
        found = [key for key, file in files.items() if name in (file.name, file.stem)]
        copies = [
            key for key, file in files.items() if stem != file.stem and _EDITED.sub("", file.stem) == stem
        ]
        if found or copies:
            return found + copies
    if sidecar.name.endswith(".json") and len(sidecar.stem) >= _TAKEOUT_CUT:
        found = [key for key, file in files.items() if file.name.startswith(described[0])]
        originals = [key for key in found if not _EDITED.search(files[key].stem)]
        return sorted(found, key=lambda key: key not in originals) if len(originals) == 1 else []
    return []


def _may_be_simultaneous(one: Member, other: Member) -> bool:
    """A camera's counter comes round again, so equal names alone do not prove that two files are one shot."""
    first, second = (parsed(each.item.about.get("taken_at")) for each in (one, other))
    return not (first and second) or first.days_from(second) <= 1


def _is_live(video: Member, picture: Member) -> bool:
    ours, theirs = (each.item.about.get("content_id") for each in (video, picture))
    if ours and theirs:
        return bool(ours == theirs)
    if isinstance(seconds := video.item.about.get("duration_s"), int | float):
        is_short = seconds <= _LIVE_SECONDS
    else:
        is_short = video.item.origin.media[0].size <= _LIVE_BYTES
    return is_short and video.stem == picture.stem and _may_be_simultaneous(video, picture)


def paired(members: Mapping[int, Member]) -> Pairs:
    """Pairs items, given by key. The result does not depend on the order in which they arrived."""
    folders: dict[object, dict[int, Member]] = defaultdict(dict)
    for key, each in sorted(members.items(), key=lambda pair: (pair[1].name, pair[1].item.id)):
        archive = each.item.source if each.item.origin.inside else None
        folders[archive, each.item.path.rpartition("/")[0]][key] = each
    pairs = Pairs({}, defaultdict(list))
    for folder in folders.values():
        _pair_in_folder(folder, pairs)
    return pairs


def _pair_in_folder(members: Mapping[int, Member], pairs: Pairs) -> None:
    files = {key: each for key, each in members.items() if each.role != "sidecar"}
    pictures = {key: each for key, each in files.items() if each.role == "picture"}
    for key, each in files.items():
        if each.role == "raw":
            owners = [k for k, p in pictures.items() if p.stem == each.stem and _may_be_simultaneous(each, p)]
        else:
            owners = [k for k, p in pictures.items() if each.role == "video" and _is_live(each, p)]
        if owners:
            pairs.companion_of[key] = owner = min(owners, key=lambda k: files[k].stem != each.stem)
            pairs.lenders[owner].append(key)
    # Each sidecar goes before those already listed. An XMP file comes last here, as it is where an editor saves corrections.
    sidecars = [key for key in members if key not in files]
    for key in sorted(sidecars, key=lambda k: members[k].item.about["sidecar"] == "xmp"):
        owners = list(dict.fromkeys(pairs.companion_of.get(k, k) for k in _files_of(members[key], files)))
        for owner in owners:
            pairs.companion_of.setdefault(key, owner)
            pairs.lenders[owner].insert(0, key)
