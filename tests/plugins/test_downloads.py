"""decoupler's named resources, fetched by its own code from a server that the test runs."""

import gzip
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
import requests

import paretope as pt
from paretope.errors import InputError, ParetopeError

GENES = [f"G{n}" for n in range(60)]
NET = pd.DataFrame({"source": np.repeat(["G0", "G1", "G2"], 20), "target": GENES})
PROFILES = pd.DataFrame(np.random.default_rng(0).normal(size=(2, 60)), ["a", "b"], GENES)
NAMES = ["hallmark", "progeny", "collectri", "dorothea"]


def tabs(table):
    return table.to_csv(sep="\t", index=False).encode()


def replies():
    """Return each service's table, under a part of its address."""
    sets = NET.set_axis(["geneset", "genesymbol"], axis=1)
    labels = sets.rename(columns={"geneset": "pathway"}).assign(weight=1, p_value=0.01)
    labels = labels.reset_index(names="record_id").melt(["genesymbol", "record_id"], None, "label")
    signs = ["is_stimulation", "consensus_direction", "consensus_stimulation"]
    levels = NET.add_suffix("_genesymbol").assign(
        **dict.fromkeys(signs, 1), is_inhibition=0, consensus_inhibition=0, dorothea_level="A"
    )
    orthologues = {"human_symbol": GENES, "mouse_symbol": [f"m{g}" for g in GENES]}
    regulons = NET.assign(weight=1, resources="CollecTRI", references="CollecTRI:1")
    return {
        "hallmark": gzip.compress(tabs(sets)),
        "queries/annotations": b"argument\tvalues\ndatabases\tMSigDB;PROGENy\nformat\ttsv;json\n",
        "/resources": b"{}",
        "databases=PROGENy": tabs(labels),
        "CollecTRI": regulons.to_csv(index=False).encode(),
        "dorothea": tabs(levels),
        "hcop": gzip.compress(tabs(pd.DataFrame(orthologues).assign(support="a,b,c"))),
    }


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        body = next(body for part, body in self.server.replies.items() if part in self.path)
        fault = self.server.fault if self.server.faulty in self.path else None
        if fault == "error":
            self.send_error(503)
            return
        if fault == "web page":
            body = b"<html>\n<p>Sign in to use this network</p>\n</html>\n"
        # A cut between two rows leaves a table that looks whole.
        half = body[: body.find(b"\n", len(body) // 2) + 1 or len(body) // 2]
        self.protocol_version = "HTTP/1.1"
        self.send_response(200)
        if fault == "cut between chunks":
            self.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%s\r\n" % (len(half), half)
        else:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(half if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Send all that requests and urllib ask for to a local server."""
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        server.replies, server.fault, server.faulty = replies(), None, ""
        request, urlopen = requests.Session.request, urllib.request.urlopen

        def local(url):
            return f"http://127.0.0.1:{server.server_port}/{url.partition('://')[2]}"

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            requests.Session,
            "request",
            lambda self, method, url, **options: request(self, method, local(url), **options),
        )
        monkeypatch.setattr(urllib.request, "urlopen", lambda asked: urlopen(local(asked.full_url)))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def scores(net, profiles=PROFILES, **options):
    return pt.characterize(profiles, "ulm", net=net, **options).wide().to_numpy()


@pytest.mark.parametrize("name", NAMES)
def test_a_good_reply_gives_the_networks_scores_for_either_organism(server, name):
    np.testing.assert_allclose(scores(name), scores(NET))
    mouse = scores(name, PROFILES.add_prefix("m"), organism="mouse")
    np.testing.assert_allclose(mouse, scores(NET))


@pytest.mark.parametrize("fault", ["error", "web page", "cut", "cut between chunks"])
@pytest.mark.parametrize(
    ("name", "faulty"),
    [
        *zip(NAMES, ["", "PROGENy", "", ""], strict=True),
        ("progeny", "queries"),
        ("hallmark", "hcop"),
    ],
)
def test_a_bad_reply_is_explained_and_not_kept(server, name, faulty, fault):
    server.fault, server.faulty = fault, faulty
    profiles, said = PROFILES.add_prefix("m"), "503" if fault == "error" else ""
    with pytest.raises(ParetopeError, match=f"(?s)Downloading '{name}' failed.*{said}.*GMT"):
        scores(name, profiles, organism="mouse")
    server.fault = None
    np.testing.assert_allclose(scores(name, profiles, organism="mouse"), scores(NET))


def test_an_unknown_organism_gets_the_known_ones(server):
    with pytest.raises(InputError, match="'mice'.*mouse"):
        scores("hallmark", organism="mice")
