"""Places, above all near borders."""

import pytest

from app.media.places import local_time, place_at

SPOTS = {
    "Strasbourg, Jardin des Deux Rives": (48.5685, 7.7960, "FR"),
    "Strasbourg, Port du Rhin": (48.5745, 7.7950, "FR"),
    "Kehl, Marktplatz": (48.5717, 7.8106, "DE"),
    "Basel, Kleinhüningen": (47.5830, 7.5940, "CH"),
    "Weil am Rhein, Friedlingen": (47.5925, 7.5990, "DE"),
    "Saint-Louis, Bourgfelden": (47.5760, 7.5540, "FR"),
    "Geneva, Thônex": (46.1930, 6.2000, "CH"),
    "Annemasse, station": (46.1993, 6.2364, "FR"),
    "Gaillard, beside Thônex": (46.1900, 6.2110, "FR"),
    "Detroit, Hart Plaza": (42.3275, -83.0445, "US"),
    "Windsor, Dieppe Gardens": (42.3190, -83.0420, "CA"),
    "El Paso, Segundo Barrio": (31.7520, -106.4830, "US"),
    "Juárez, Avenida Juárez": (31.7440, -106.4860, "MX"),
    "San Diego, San Ysidro": (32.5450, -117.0400, "US"),
    "Tijuana, the arch": (32.5363, -117.0371, "MX"),
    "Niagara Falls, Prospect Point": (43.0862, -79.0680, "US"),
    "Niagara Falls, Table Rock": (43.0790, -79.0788, "CA"),
    "Gorizia, castle": (45.9440, 13.6280, "IT"),
    "Nova Gorica, Rožna Dolina": (45.9400, 13.6420, "SI"),
    "Singapore, Woodlands checkpoint": (1.4455, 103.7690, "SG"),
    "Johor Bahru, Sentral": (1.4630, 103.7645, "MY"),
    "Kinshasa, Gombe": (-4.3000, 15.3000, "CD"),
    "Brazzaville, Plateau": (-4.2780, 15.2800, "CG"),
    "Vatican, Sistine Chapel": (41.9029, 12.4545, "VA"),
    "Rome, Via della Conciliazione": (41.9023, 12.4620, "IT"),
    "Monaco, casino": (43.7392, 7.4281, "MC"),
    "Beausoleil": (43.7450, 7.4240, "FR"),
    "Gibraltar, runway": (36.1510, -5.3480, "GI"),
    "La Línea": (36.1590, -5.3480, "ES"),
    "Strabane": (54.8280, -7.4660, "GB"),
    "Lifford": (54.8350, -7.4830, "IE"),
    "Jonesborough": (54.0940, -6.3690, "GB"),
    "Hanoi, in Bangkok's time zone": (21.0287, 105.8524, "VN"),
    "Pristina, in Belgrade's time zone": (42.6629, 21.1655, "XK"),
}


@pytest.mark.parametrize("spot", SPOTS)
def test_a_spot_near_a_border_is_in_its_own_country(spot):
    latitude, longitude, country = SPOTS[spot]
    assert place_at(latitude, longitude)["country_code"] == country


def test_the_town_is_on_the_same_side_of_the_border():
    spots = (
        "Strasbourg, Port du Rhin",
        "Detroit, Hart Plaza",
        "Windsor, Dieppe Gardens",
        "Tijuana, the arch",
    )
    towns = [place_at(*SPOTS[spot][:2])["city"] for spot in spots]
    assert towns == ["Strasbourg", "Detroit", "Windsor", "Tijuana"]


def test_there_is_no_place_where_the_country_is_in_doubt():
    on_the_europe_bridge, at_the_merdare_crossing, in_the_channel = (
        (48.5736, 7.8018),
        (42.937, 21.245),
        (50.2, -1),
    )
    assert [place_at(*at) for at in (on_the_europe_bridge, at_the_merdare_crossing, in_the_channel)] == [
        None
    ] * 3


def test_far_from_any_town_there_is_only_a_country():
    assert place_at(-24, 126) == {"country": "Australia", "country_code": "AU"}


@pytest.mark.parametrize("position", [(90, 0), (-90, 180), (0, 180), (0, -180)])
def test_the_edges_of_the_map_have_no_town(position):
    assert "city" not in (place_at(*position) or {})


def test_only_a_time_in_utc_is_converted():
    los_angeles = 34.05, -118.24
    assert local_time("2024-07-05T04:30:00+00:00", *los_angeles) == "2024-07-04T21:30:00-07:00"
    for moment in ("2024-07-05T04:30:00+02:00", "2024-07-05T04:30:00", "1974", "1870-01-01T00:00:00+00:00"):
        assert local_time(moment, *los_angeles) == moment
