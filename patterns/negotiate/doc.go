// Package negotiate lets parties with different wants agree on one of several policies, and
// agree again when things change. It follows the WinWin model: win conditions, issues,
// options and agreements are entries in a shared tuplespace, and each step is triggered by
// the entry before it.
//
// A facilitator knows the policies, and what each would cost:
//
//	facilitator, err := negotiate.Facilitate(ctx, exe, space, negotiate.Config{Topic: "codec", Catalog: codecs})
//
// Each party, in any executable, has an agent that posts its condition and evaluates options:
//
//	agent, err := negotiate.Join(ctx, exe, spaceShadow, negotiate.Party{
//		Topic: "codec", Name: "phone",
//		Condition: negotiate.Condition{Quality: negotiate.Quality{Minimize: negotiate.Figures{"bytes": 1}}},
//	})
//
//	for agreement := range facilitator.Watch(ctx) { ... }
//
// docs/negotiation.md has the rules and the entries.
package negotiate
