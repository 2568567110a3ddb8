# Every bidder hears that the lot is sold. Only the buyer can open the rest.

def on_subscriber(agvent, subscriber):
    if agvent.sealed:
        agvent.report("recorded", owes = subscriber.achieve("charge", **agvent.sealed))
