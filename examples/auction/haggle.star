# Visits the two bidders whose subscriptions leave the most room, and reports the better offer.

def best_matching(server, reserve, opening):
    best = []
    for price in range(opening, reserve - 1, -10):
        best += [s for s in server.matching(price = price) if s not in best]
    return best

def on_server(agvent, server):
    goals, beliefs = agvent.goals, agvent.beliefs
    if "bidders" not in beliefs:
        beliefs["bidders"] = best_matching(server, agvent.attributes["price"], goals["opening"])[:2]
        beliefs["best"] = None
    if beliefs["bidders"]:
        next = beliefs["bidders"][0]
        agvent.clone(next if next["server"] == server.name else server.routes()[next["server"]])
    elif beliefs["best"]:
        agvent.report("winner", **beliefs["best"])

def on_subscriber(agvent, subscriber):
    beliefs, asking = agvent.beliefs, agvent.goals["opening"]
    for round in range(1, agvent.goals["rounds"] + 1):
        bid = subscriber.ask("bid", asking = asking, round = round)
        if bid["price"] >= asking:
            break
        asking = (asking + bid["price"]) // 2
    agvent.report("haggled", rounds = round, way = agvent.path[:-1], **bid)
    if not beliefs["best"] or bid["price"] > beliefs["best"]["price"]:
        beliefs["best"] = bid
    beliefs["bidders"].pop(0)
    agvent.clone(subscriber.server)
