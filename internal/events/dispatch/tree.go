package dispatch

import "slices"

// fanOut is how many children a leader gives one dispatcher.
const fanOut = 3

// A Tree is a group's dispatchers, the leader first. Only the leader has it whole,
// and only the leader changes it, so joining and leaving cannot race or make a loop.
type Tree []Branch

// A Branch is one dispatcher in a tree. One that is no member only relays.
type Branch struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty" kqml:",omitempty"`
	Member bool   `json:"member" kqml:",omitempty"`
}

func (t Tree) find(name string) int {
	return slices.IndexFunc(t, func(b Branch) bool { return b.Name == name })
}

// edges returns a dispatcher's parent and children.
func (t Tree) edges(name string) (edges []string) {
	for _, b := range t {
		if b.Name == name && b.Parent != "" {
			edges = append(edges, b.Parent)
		} else if b.Parent == name {
			edges = append(edges, b.Name)
		}
	}
	slices.Sort(edges)
	return edges
}

// rootedAt returns what can be reached from root, nearest first.
func (t Tree) rootedAt(root string) Tree {
	rooted := Tree{{Name: root}}
	for i := 0; i < len(rooted); i++ {
		name := rooted[i].Name
		if at := t.find(name); at >= 0 {
			rooted[i].Member = t[at].Member
		}
		for _, next := range t.edges(name) {
			if rooted.find(next) < 0 {
				rooted = append(rooted, Branch{Name: next, Parent: name})
			}
		}
	}
	return rooted
}

// vacancy returns the dispatcher nearest the leader that takes another child. A
// relay takes none, so that it can leave in the end.
func (t Tree) vacancy() string {
	for _, b := range t.rootedAt(t[0].Name) {
		isRoot := b.Parent == ""
		children := len(t.edges(b.Name))
		if !isRoot {
			children-- // One edge leads to its parent.
		}
		if children < fanOut && (b.Member || isRoot) {
			return b.Name
		}
	}
	return t[0].Name
}

func (t *Tree) join(name string) {
	if i := t.find(name); i >= 0 {
		(*t)[i].Member = true
	} else {
		*t = append(*t, Branch{Name: name, Parent: t.vacancy(), Member: true})
	}
}

// leave takes out a leaf. Any other stays as a relay.
func (t *Tree) leave(name string) {
	if i := t.find(name); i >= 0 {
		(*t)[i].Member = false
		t.prune()
	}
}

// cut takes out a dispatcher that is not the leader, and finds its children new parents.
func (t *Tree) cut(name string) {
	var orphans []string
	*t = slices.DeleteFunc(*t, func(b Branch) bool { return b.Name == name })
	for i, b := range *t {
		if b.Parent == name {
			(*t)[i].Parent = ""
			orphans = append(orphans, b.Name)
		}
	}
	for _, orphan := range orphans {
		(*t)[t.find(orphan)].Parent = t.vacancy()
	}
	t.prune()
}

// prune takes out the relays that have nobody to relay to.
func (t *Tree) prune() {
	idle := func(b Branch) bool { return !b.Member && b.Parent != "" && len(t.edges(b.Name)) == 1 }
	for i := slices.IndexFunc(*t, idle); i >= 0; i = slices.IndexFunc(*t, idle) {
		*t = slices.Delete(*t, i, i+1)
	}
}
