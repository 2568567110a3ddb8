package negotiate

import "maps"

// Rounds that stop early ask nobody. So options are also posted outside any round, to find
// the parties that have gone, and the vetoes that have come or been lifted.

// callRoll counts everyone as silent until they answer.
func (f *Facilitator) callRoll() {
	if f.open != nil && f.open.stage != dwelling {
		return
	}
	needed := false
	for _, p := range f.parties {
		needed = needed || len(p.vetoes) > 0 || !f.isListed(p.Party)
		f.dropIfGone(p)
		p.silent++
	}
	if needed {
		f.askAll()
	}
}

func (f *Facilitator) askNewcomers() {
	for _, p := range f.parties {
		if !p.asked {
			f.askAll()
		}
	}
}

func (f *Facilitator) askAll() {
	f.lastRound++
	f.offer(f.choice(), f.lastRound, nil)
}

func (f *Facilitator) dropIfGone(p *party) {
	if p.silent >= silentRounds && !f.isListed(p.Party) {
		f.remove(p.entry)
	}
}

// heard reports whether the party now vetoes other policies than it did.
func (p *party) heard(e evaluation, offered options) (changed bool) {
	p.silent = 0
	if e.Round != offered.Round {
		return false
	}
	before := p.vetoes
	p.vetoes = map[string]string{}
	for _, policy := range offered.Policies {
		if reason, ok := e.Rejects[policy.Name]; ok && p.Quality.breach(policy) == "" {
			p.vetoes[policy.Name] = reason
		}
	}
	return !maps.EqualFunc(before, p.vetoes, func(_, _ string) bool { return true })
}
