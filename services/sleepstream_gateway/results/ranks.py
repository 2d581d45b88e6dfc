"""Where a dropout model is new, the order of its risks can be trusted, and their size cannot."""

from statistics import quantiles

from sleepstream.api.overview import RiskRanks
from sleepstream.events.journey import dropout_model_name
from sleepstream.programme import Programme
from sleepstream.store import models, standings
from sleepstream.store.bound import Store

# About 900 users' in the shipped programme. With fewer, simulated risks between modules were often off by over 0.1.
ENOUGH_EXAMPLES = 5000
_TENTHS = 10


def of_new_model(store: Store, programme: Programme) -> RiskRanks | None:
    """None if the model has learnt enough, or there are too few active users to rank."""
    model = models.latest(store, dropout_model_name(programme.first_name))
    if not model or not isinstance(examples := model.figures.get("examples"), int) or examples >= ENOUGH_EXAMPLES:
        return None
    risks = standings.active_risks(store, programme.name)
    if len(risks) < _TENTHS:
        return None
    return RiskRanks(programme=programme.name, deciles=quantiles(risks, n=_TENTHS, method="inclusive"))
