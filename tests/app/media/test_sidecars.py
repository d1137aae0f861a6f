"""XMP and Google Takeout sidecars, and the people that XMP names."""

import json

import pytest

from tests import documents, files
from tests.app.media.stored import first_hit, refusal, stored

SPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
}


def packet(elements="", attributes=""):
    spaces = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in SPACES.items())
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description {spaces} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def bag(name, *entries):
    listed = "".join(each if each.startswith("<rdf:li") else f"<rdf:li>{each}</rdf:li>" for each in entries)
    return f"<{name}><rdf:Bag>{listed}</rdf:Bag></{name}>"


def structure(name, inside):
    return f'<{name} rdf:parseType="Resource">{inside}</{name}>'


def facts_of(server, filename, content):
    (item,) = stored(server, filename, content)
    return item["metadata"]["_file"]


def takeout(**fields):
    nowhere = {"latitude": 0.0, "longitude": 0.0, "altitude": 0.0}
    record = {
        "title": "IMG_0001.jpg",
        "description": "",
        "creationTime": {"timestamp": "1730000000"},
        "photoTakenTime": {"timestamp": "1720153800", "formatted": "5 Jul 2024, 04:30:00 UTC"},
        "geoData": nowhere,
        "geoDataExif": nowhere,
    }
    return json.dumps(record | fields, indent=2).encode()


REGIONS = bag(
    "rs:RegionList",
    '<rdf:li><rdf:Description rs:Name="Zoë" rs:Type="Face"><rs:Area/></rdf:Description></rdf:li>',
    structure("rdf:li", "<rs:Name>Ada</rs:Name><rs:Type>Face</rs:Type>"),
    '<rdf:li rs:Name="Rex" rs:Type="Pet"/>',
    '<rdf:li rs:Name="Centre" rs:Type="Focus"/>',
    '<rdf:li rs:Type="Face"/>',
    '<rdf:li rs:Name="Unknown" rs:Type="Face"/>',
)
PEOPLE = {
    "mwg": structure("rs:Regions", REGIONS),
    "microsoft": structure(
        "MP:RegionInfo",
        bag(
            "MPRI:Regions",
            '<rdf:li MPReg:PersonDisplayName="Zoë"/>',
            structure("rdf:li", "<MPReg:PersonDisplayName>Ada</MPReg:PersonDisplayName>"),
        ),
    ),
    "iptc": bag("ext:PersonInImage", "Zoë", "Ada", "Zoë"),
    "digikam": bag("digiKam:TagsList", "People/Zoë", "Places/Leeds", "Personen/Ada", "People/Unconfirmed"),
    "lightroom": bag("lr:hierarchicalSubject", "People", "People|Family", "People|Family|Zoë", "People|Ada"),
}


@pytest.mark.parametrize("writer", PEOPLE)
def test_people_are_read_alike_from_a_photo_and_a_sidecar(server, writer):
    photo = files.saved(files.photo(), "JPEG", xmp=packet(PEOPLE[writer]))
    assert facts_of(server, "a.jpg", photo)["people"] == ["Zoë", "Ada"]
    assert facts_of(server, "b.xmp", packet(PEOPLE[writer]))["people"] == ["Zoë", "Ada"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_xmp_sidecar_is_one_item_with_its_photos_facts(server, encoding):
    caption = """<dc:description><rdf:Alt><rdf:li xml:lang="de">Am Hafen</rdf:li>
        <rdf:li xml:lang="x-default">Café by the quay</rdf:li></rdf:Alt></dc:description>"""
    attributes = """crs:RawFileName="DSC_1.NEF" crs:Exposure2012="+0.35" photoshop:DateCreated="1974-08"
        xmp:CreateDate="2019-03-02T08:15:00" exif:GPSLatitude="38,42.6N" exif:GPSLongitude="9,8.4W"
        tiff:Make="NIKON CORPORATION" tiff:Model="NIKON D750" """
    written = (
        f'<?xml version="1.0" encoding="{encoding[:6].rstrip("-")}"?>\n'
        + packet(caption + bag("dc:subject", "boats"), attributes).decode()
    )
    (item,) = stored(server, "DSC_1.xmp", written.encode(encoding))
    wanted = {"sidecar": "xmp", "describes": "DSC_1.NEF", "taken_at": "1974-08", "camera": "NIKON D750"}
    wanted |= {"caption": "Café by the quay", "tags": ["boats"], "lat": 38.71, "lon": -9.14}
    assert wanted.items() <= item["metadata"]["_file"].items()
    assert [part["text"] for part in item["parts"]] == ["Café by the quay\nboats"]


def test_a_sidecar_with_only_an_editors_settings_is_stored(server):
    (item,) = stored(server, "a.xmp", packet(attributes='xmp:Rating="3"'))
    assert (item["status"], item["metadata"]["_file"]["sidecar"]) == ("ready", "xmp")
    assert facts_of(server, "b.xmp", packet(attributes='xmpMM:DerivedFrom="b.CR2"'))["describes"] == "b.CR2"


@pytest.mark.parametrize("content", [packet()[:-20], b'{"title": "a.jpg"}'])
def test_a_damaged_xmp_sidecar_is_refused(server, content):
    assert "XMP sidecar is damaged" in refusal(server, "a.xmp", content)


@pytest.mark.parametrize(
    "name", ["IMG_0001.jpg.json", "IMG_0001.jpg.supplemental-me(1).json", "IMG_0..json", "IMG"]
)
def test_a_takeout_sidecar_is_known_by_its_content(server, name):
    description = "Fireworks " + "and more " * 300
    facts = facts_of(server, name, takeout(description=description, people=[{"name": "Zoë"}, {}, 7]))
    wanted = {"sidecar": "takeout", "describes": "IMG_0001.jpg", "people": ["Zoë"]}
    assert (wanted | {"taken_at": "2024-07-05T04:30:00+00:00"}).items() <= facts.items()
    assert facts["caption"].startswith("Fireworks") and not {"lat", "lon", "place"} & facts.keys()
    assert first_hit(server, "fireworks")


def test_takeouts_time_is_local_where_its_position_is_known(server):
    los_angeles, lisbon = {"latitude": 34.05, "longitude": -118.24}, {"latitude": 38.71, "longitude": -9.14}
    for fields in ({"geoDataExif": los_angeles}, {"geoDataExif": lisbon, "geoData": los_angeles}):
        facts = facts_of(server, "a.json", takeout(**fields))
        assert (facts["taken_at"], facts["place"]["city"]) == ("2024-07-04T21:30:00-07:00", "Los Angeles")


@pytest.mark.parametrize(
    ("timestamp", "wanted"),
    [("-86400", "1969-12-31T00:00:00+00:00"), ("0", None), ("", None), ("9" * 20, None), (None, None)],
)
def test_takeouts_odd_timestamps(server, timestamp, wanted):
    facts = facts_of(server, "a.json", takeout(photoTakenTime={"timestamp": timestamp}, geoData=None))
    assert (facts["sidecar"], facts.get("taken_at")) == ("takeout", wanted)


@pytest.mark.parametrize(
    "record",
    [
        {
            "title": "Holiday",
            "description": "",
            "date": {"timestamp": "1720153800"},
            "geoData": {"latitude": 1},
        },
        {"title": "Fields", "names": ["photoTakenTime"]},
        {"title": "Export", "photos": [json.loads(takeout())]},
    ],
)
def test_an_album_and_other_json_are_no_sidecars(server, record):
    facts = facts_of(server, "metadata.json", json.dumps(record).encode())
    assert (facts["type"], facts.get("sidecar")) == ("application/json", None)


def test_sidecars_are_read_inside_an_archive(server):
    members = stored(server, "a.zip", documents.zipped({"a.jpg.json": takeout(), "b.xmp": packet()}))
    assert sorted(each["metadata"]["_file"]["sidecar"] for each in members) == ["takeout", "xmp"]
