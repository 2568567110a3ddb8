//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bondkqml/bond/object"
)

// An outcome is what a caller knows of its call once that has ended.
type outcome string

const (
	answered outcome = "answered"
	inDoubt  outcome = "in doubt" // It failed, and may take effect at any time after it began.
	notRun   outcome = "not run"  // It failed, and Bond has said that it has no effect.
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return answered
	case object.MayHaveRun(err):
		return inDoubt
	}
	return notRun
}

// A call is one use of a journal, as its caller saw it.
type call struct {
	Journal      string
	Entry        int64 // An append has one that no other has. A read has 0.
	Began, Ended time.Duration
	Outcome      outcome
	Digest       digest // This and Holder are from the answer.
	Holder       string
	Error        string
}

func (c call) isAppend() bool { return c.Entry != 0 }

// A history is every call of one journal, and the entries that it had when all had ended.
type history struct {
	calls []call
	final []int64
}

// journalModel is a journal that takes one call at a time and never fails. Its state and its
// outputs are digests, and its input is a call.
var journalModel = porcupine.Model{
	Init: func() any { return digest{} },
	Step: func(state, input, output any) (bool, any) {
		next := state.(digest)
		if c := input.(call); c.isAppend() {
			next = next.with(c.Entry)
		}
		return output == next, next
	},
	DescribeOperation: func(input, output any) string {
		c := input.(call)
		if c.isAppend() {
			return fmt.Sprintf("append %d, %s: %v", c.Entry, c.Outcome, output)
		}
		return fmt.Sprintf("read: %v", output)
	},
}

// check decides whether the history is linearizable. Past the limit, the result is Unknown.
func (h history) check(limit time.Duration) (porcupine.CheckResult, porcupine.LinearizationInfo) {
	return porcupine.CheckOperationsVerbose(journalModel, h.operations(), limit)
}

// operations returns the calls that must have taken effect, and a last read of the final entries.
//
// Each call that is left in doubt would double Porcupine's search, so the final entries settle
// them: an append that is there gets the answer that its place implies, and one that is not there
// has not happened. An append that Bond said had not run is always left out. If its entry is there
// after all, nothing explains that, and the history is illegal.
func (h history) operations() []porcupine.Operation {
	var end int64 // It is later than the end of every call.
	for _, c := range h.calls {
		end = max(end, int64(c.Ended)+1)
	}
	var last digest
	implied := map[int64]digest{}
	for _, entry := range h.final {
		last = last.with(entry)
		implied[entry] = last
	}
	var operations []porcupine.Operation
	for _, c := range h.calls {
		answer, tookEffect := implied[c.Entry]
		switch {
		case c.Outcome == answered:
			operations = append(operations, porcupine.Operation{Input: c, Call: int64(c.Began), Output: c.Digest, Return: int64(c.Ended)})
		case c.Outcome == inDoubt && tookEffect:
			operations = append(operations, porcupine.Operation{Input: c, Call: int64(c.Began), Output: answer, Return: end})
		}
	}
	return append(operations, porcupine.Operation{Input: call{}, Call: end + 1, Output: last, Return: end + 2})
}

// takeOvers counts how often an append was answered by another executable than the one before it.
func (h history) takeOvers() int {
	appends := slices.DeleteFunc(slices.Clone(h.calls), func(c call) bool { return c.Holder == "" })
	slices.SortFunc(appends, func(a, b call) int { return cmp.Compare(a.Digest.Length, b.Digest.Length) })
	runs := slices.CompactFunc(appends, func(a, b call) bool { return a.Holder == b.Holder })
	return max(0, len(runs)-1)
}
