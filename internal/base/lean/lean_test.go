package lean_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/bondkqml/bond/internal/base/lean"
	"github.com/bondkqml/bond/internal/testing/is"
)

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAMapGivesMemoryBack(t *testing.T) {
	const n = 200_000
	var m lean.Map[int, int]
	empty := heap()
	for i := range n {
		m.Set(i, -i)
	}
	full := heap()
	for i := range n - 3 {
		m.Delete(i)
	}
	if left := heap(); left-empty > (full-empty)/20 {
		t.Errorf("%d of %d bytes are still held", left-empty, full-empty)
	}
	is.Equal(t, slices.Sorted(slices.Values(m.Values())), []int{1 - n, 2 - n, 3 - n})
}

type item struct{ gone bool }

func (i *item) Gone() bool { return i.gone }

func TestAListAgreesWithASlice(t *testing.T) {
	var list lean.List[*item]
	var want []*item
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		if i := random.IntN(2*len(want) + 1); i < len(want) {
			want[i].gone = true
			list.Left()
			want = slices.Delete(want, i, i+1)
		} else {
			want = append(want, new(item))
			list.Add(want[len(want)-1])
		}
		if list.Len() != len(want) || !slices.Equal(list.AppendTo(nil), want) {
			t.Fatalf("the list has %d items, or others, and not %d", list.Len(), len(want))
		}
	}
}
