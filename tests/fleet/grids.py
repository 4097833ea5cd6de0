"""The grid APIs' replies, in their documented shapes."""

from datetime import datetime, timedelta, timezone

from tests.support.machine import write

TOKEN = "em_Zq81xT0kenOfTheTest"
LATEST = "/v3/carbon-intensity/latest?zone="


def maps_reply(grams, zone="DE", hours_old=0):
    hour = f"{datetime.now(timezone.utc) - timedelta(hours=hours_old):%Y-%m-%dT%H}:00:00.000Z"
    about = {"emissionFactorType": "lifecycle", "isEstimated": False, "estimationMethod": None}
    return {"zone": zone, "carbonIntensity": grams, "datetime": hour, "updatedAt": hour, **about}


def half_hour(hours_old=0, **grams):
    hour = f"{datetime.now(timezone.utc) - timedelta(hours=hours_old):%Y-%m-%dT%H}"
    return {"from": f"{hour}:00Z", "to": f"{hour}:30Z", "intensity": {**grams, "index": "moderate"}}


def electricity_maps(web, folder, grams, zone="DE"):
    """Makes `web` that API, and returns the settings that point an exporter at it."""
    write(folder / "token", TOKEN)
    web.required = {"auth-token": TOKEN}
    web.pages[LATEST + zone] = maps_reply(grams, zone)
    return {
        "intensity_provider": "electricitymaps",
        "intensity_url": web.url,
        "intensity_token_file": folder / "token",
        "intensity_refresh_seconds": 0.2,
    }
