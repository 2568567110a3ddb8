package main

import "slices"

// A row is one kind of figure, measured for Bond and for each peer.
type row struct {
	name, unit string
	systems    []string                    // bond first
	measure    func(system string) float64 // nil if an earlier row reports it beside its own
	targets    []target
}

// A target bounds the ratio of Bond's figure to a peer's: from below for a
// rate, and from above for a cost.
type target struct {
	peer  string
	ratio float64
}

// bestPeer stands for whichever peer did best. Raw TCP is a floor, not a peer.
const bestPeer = "best peer"

var (
	remoteSystems = []string{"bond", "netrpc", "grpc", "nats", "protoactor", "tcp"}
	besidePlain   = []string{"bond", "plain"}
	actorSystems  = []string{"bond", "protoactor"}
)

// isSlow picks the rows that are measured in the first round only, and not in a quick run.
func (r row) isSlow() bool { return r.name == "stored-million" || r.name == "alarms-million" }

var rows = []row{
	{"ask-order", "per_s", []string{"bond", "netrpc", "grpc", "nats", "protoactor"}, remotely(orderRate), []target{{"netrpc", 1.5}, {"grpc", 1}, {"nats", 1}, {"protoactor", 1}}},
	{"local-order", "us", actorSystems, locally(orderTime), []target{{"protoactor", 1}}},
	{"decode-order", "us", []string{"bond", "json"}, decodeTime, []target{{"json", 0.25}}},
	{"ask-large", "per_s", []string{"bond", "grpc", "netrpc"}, remotely(largeRate), []target{{"grpc", 1}}},
	{"ask-64", "per_s", remoteSystems, remotely(askRate), []target{{bestPeer, 2.5}}},
	{"ask-latency", "us", remoteSystems, remotely(askLatency), []target{{bestPeer, 1}, {"tcp", 2}}},
	{"tell", "per_s", remoteSystems, remotely(tellRate), []target{{"protoactor", 1.25}, {"nats", 1.2}}},
	{"local-ask", "us", actorSystems, locally(askTime), []target{{"protoactor", 0.4}}},
	{"local-tell", "per_s", actorSystems, locally(tellRate), []target{{"protoactor", 1}}},
	{"idle-object", "bytes", actorSystems, idleObject, []target{{"protoactor", 0.35}}},
	{"parse", "ns", []string{"bond", "json"}, parseTime, []target{{"json", 0.5}}},
	{"sleepers", "per_s", []string{"bond", "serial"}, sleeperRate, []target{{"serial", 50}}},
	{"relay", "per_s", []string{"bond", "nats"}, relayRate, []target{{"nats", 1.2}}},
	{"relay-patterns", "per_s", []string{"bond", "by-name"}, patternRate, []target{{"by-name", 0.5}}},
	{"trace", "per_s", []string{"bond", "stalled", "polled", "unwatched"}, watchedRate, nil},
	{"spans-sampled", "per_s", besidePlain, sampledRate("0.01"), []target{{"plain", 0.9}}},
	{"spans-all", "per_s", besidePlain, sampledRate("1"), nil},
	{"lookup-million", "ns", []string{"bond", "thousand"}, lookupTime, []target{{"thousand", 2}}},
	{"durable-64", "per_s", []string{"bond", "bbolt", "bbolt-batch"}, durableRate, []target{{"bbolt", 5}, {"bbolt-batch", 0.7}}},
	{"keyed-64", "per_s", besidePlain, againstPlain("wallets", keyedRate), []target{{"plain", 0.7}}},
	{"transfers-64", "per_s", besidePlain, againstPlain("counted-wallets", transferRate), []target{{"plain", 0.3}}},
	{"first-calls-64", "per_s", besidePlain, againstPlain("wallets", firstCallRate), []target{{"plain", 0.3}}},
	{"first-calls-random", "per_s", besidePlain, againstPlain("wallets", randomFirstCallRate), []target{{"plain", 0.3}}},
	{"alarms-10000", "per_s", besidePlain, alarmRate, []target{{"plain", 0.3}}},
	{"http-64", "per_s", []string{"bond", "bare"}, overHTTP(httpRate), []target{{"bare", 0.7}}},
	{"mcp-64", "per_s", []string{"bond", "bare"}, overHTTP(toolRate), []target{{"bare", 0.8}}},
	{"http-keyed-64", "per_s", besidePlain, overHTTP(keyedHTTPRate), nil},
	{"tls-64", "per_s", []string{"bond", "plain"}, securely(askRate), nil},
	{"tls-latency", "us", []string{"bond", "plain"}, securely(askLatency), nil},
	{"fanout-10", "per_s", []string{"bond", "nats"}, fanOutRate, []target{{"nats", 1.2}}},
	{"durable-events", "per_s", []string{"bond", "jetstream"}, durableFeedRate(false), []target{{"jetstream", 1}}},
	{"durable-events-1", "per_s", []string{"bond", "jetstream"}, durableFeedRate(true), nil},
	{"match-10000", "per_s", []string{"bond", "ten"}, matchRate, []target{{"ten", 0.5}}},
	{"agvents", "per_s", []string{"bond", "events", "script"}, agventRate, []target{{"events", 0.5}}},
	{"haggle", "us", []string{"bond", "asks", "direct"}, haggleTime, nil},
	{"haggle-messages", "messages", []string{"bond", "asks", "direct"}, nil, nil},
	{"haggle-distant", "us", []string{"bond", "asks"}, distantHaggleTime, nil},
	{"session-10", "us", []string{"bond", "ask", "server"}, sessionTime, []target{{"ask", 4}}},
	{"session-2000", "us", []string{"bond", "two-hundred"}, crowdedSessionTime, []target{{"two-hundred", 1.5}}},
	{"votes-500", "per_lock", []string{"bond", "fifty"}, votesPerLock, []target{{"fifty", 1.5}}},
	{"locations-500", "per_lock", []string{"bond", "fifty"}, nil, nil},
	{"rows", "per_s", []string{"bond", "sql"}, rowRate, []target{{"sql", 0.4}}},
	{"task-1000", "us", []string{"bond", "hundred"}, taskTime(false), []target{{"hundred", 1.25}}},
	{"task-1000-stored", "us", []string{"bond", "hundred"}, taskTime(true), []target{{"hundred", 1.25}}},
	{"view-update", "us", []string{"bond", "tenth", "recompute"}, viewUpdateTime, []target{{"tenth", 2}, {"recompute", 0.02}}},
	{"view-messages", "messages", []string{"bond", "strobe", "c-strobe", "sweep", "nested-sweep"}, viewMessages, []target{{bestPeer, 1.1}}},
	{"ask-nats", "per_s", []string{"bond", "nats"}, natsAskRate, []target{{"nats", 0.7}}},
	{"cluster-join", "ms", []string{"bond", "five"}, clusterCosts, nil},
	{"cluster-find", "us", []string{"bond", "five"}, nil, nil},
	{"cluster-idle", "bytes_per_s", []string{"bond", "five"}, nil, []target{{"five", 1.1}}},
	{"stored-million", "MB", []string{"bond", "in-memory"}, storedHeap, nil},
	{"alarms-million", "MB", []string{"bond", "none"}, alarmHeap, nil},
}

func (r row) isRate() bool { return r.unit == "per_s" }

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
