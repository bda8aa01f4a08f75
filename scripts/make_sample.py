"""Write conf/sample/clicks.dat: made-up sessions of a software shop's site."""

import random
from itertools import product
from pathlib import Path

JOURNEYS = {
    "/home /products /products/analytics /pricing": 14,
    "/home /products /products/storage /pricing /signup": 10,
    "/home /blog /blog/release-notes /docs": 12,
    "/docs /docs/quickstart /docs/api /community": 12,
    "/home /login /account /account/billing": 10,
    "/home /about /careers": 5,
    "/pricing /signup /cart /checkout": 8,
    "/login /account/billing /account/cancel /offers/stay": 4,
    "/compare/rivals /pricing /pricing/enterprise /contact-sales": 5,
    "/products/analytics /case-studies /security /contact-sales": 4,
    "/support /docs /status /community": 6,
}
SECTIONS = ["docs", "blog", "help", "faq", "demo"]
TOPICS = "sql api sso etl bi csv maps jobs logs roles keys sync alerts charts backup import export"
SESSIONS, READING_PATHS = 6000, 120


def main() -> None:
    draws = random.Random(1)
    articles = [f"/{section}/{topic}" for section, topic in product(SECTIONS, TOPICS.split())]
    journeys = [journey.split() for journey in JOURNEYS]
    pages = sorted({page for journey in journeys for page in journey} | set(articles))
    # Many small habits give the secrets natural look-alikes, as a real site's do.
    journeys += [draws.sample(pages, draws.randint(2, 4)) for _ in range(READING_PATHS)]
    weights = [*JOURNEYS.values(), *(draws.uniform(0.5, 4) for _ in range(READING_PATHS))]
    lines = []
    for _ in range(SESSIONS):
        taken = draws.choices(journeys, weights, k=draws.choice([1, 2, 2, 3]))
        visited = [page for journey in taken for page in journey if draws.random() < 0.75]
        visited += draws.sample(pages, draws.choice([0, 0, 1, 2]))
        lines.append(" ".join(visited or ["/home"]) + "\n")
    (Path(__file__).parents[1] / "conf/sample/clicks.dat").write_text("".join(lines))


if __name__ == "__main__":
    main()
