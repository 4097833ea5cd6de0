"""Short ways to look at a running exporter."""

import html
import subprocess

from pytest import approx

from tests.support.servers import GREENFLOW, eventually, get


def by_label(scrape, name, label, **labels):
    return {sample.labels[label]: sample.value for sample in scrape.series(name, **labels)}


def device_watts(scrape, component):
    """By device and source."""
    samples = scrape.series("device_power_watts", component=component)
    return {(sample.labels["device"], sample.labels["source"]): sample.value for sample in samples}


def process_watts(scrape):
    return {int(pid): watts for pid, watts in by_label(scrape, "process_power_watts", "pid").items() if watts}


def platform_watts(scrape):
    return {
        (each.labels["device"], each.labels["source"]): each.value for each in scrape.series("platform_power_watts")
    }


def sources_up(scrape):
    return by_label(scrape, "source_up", "source")


def intensity(scrape):
    (sample,) = scrape.series("carbon_intensity_grams_per_kwh")
    return sample.labels["provider"], sample.labels["grid"], sample.value


def settles(node, look, expected, rel=1e-6):
    """The first scrape in which `look` gives what is expected. A failure shows what it gave last."""
    seen = []
    rel = max(rel, 0.01) if look is process_watts else rel  # a source's interval is not quite the sample's

    def matches(scrape):
        seen[:] = [look(scrape)]
        return seen[0] == (expected if look is intensity else approx(expected, rel=rel))

    try:
        return node.until(matches, 30)
    except AssertionError:
        raise AssertionError(f"expected {expected}, saw {seen}\n{node.log.read_text()}") from None


def later(node, samples=3):
    count = node.scrape().sum("samples_total")
    return node.until(lambda scrape: scrape.sum("samples_total") >= count + samples)


def status(node):
    return html.unescape(get(f"http://{node.address}/"))


def complains(node, words):
    eventually(lambda: words in status(node), 30)


def refusal(**settings):
    """The one line with which `greenflow serve` refuses to start."""
    env = {f"GREENFLOW_{key.upper()}": str(value) for key, value in settings.items()}
    command = [GREENFLOW, "serve", "--listen", "127.0.0.1:0", "--socket", ""]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    return result.stderr
