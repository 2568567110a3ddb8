package store

// auditedPages bounds what an audit reads, so that a large store opens as quickly as a small one.
const auditedPages = 1024

// audit looks, at the start, for damage that the way to one key would not show: a wrong list of
// free pages, or a bucket whose root is some other page.
//
// It counts the pages in use, and gives up if there are many. A bucket with a wrong root has
// lost most of its pages, so that the count ends early and comes out short.
func (s *snapshot) audit() error {
	previous := uint64(1) // The meta pages are never free.
	for i := range s.freeCount() {
		id := s.freePage(i)
		if id <= previous || id >= s.meta.pages() {
			return damage("its list of free pages is out of order")
		}
		previous = id
	}
	if s.hasFree(s.freelist.id(), s.freelist.id()+s.freelist.overflow()) {
		return damage("its list of free pages includes itself")
	}
	queue, err := s.roots()
	if err != nil {
		return err
	}
	counted := 2*s.pageSize + len(s.freelist)
	seen := map[uint64]bool{}
	for i := 0; i < len(queue); i++ {
		p := queue[i]
		if seen[p.id()] {
			return damagef("page %d is in use twice", p.id())
		}
		seen[p.id()] = true
		counted += len(p)
		if p.isLeaf() {
			continue
		}
		if len(queue)+p.count() > auditedPages {
			return nil
		}
		for j := range p.count() {
			child, err := s.node(p.child(j))
			if err != nil {
				return nil // Whoever needs that page is told, and the other keys can still be served.
			}
			queue = append(queue, child)
		}
	}
	if counted != s.used() {
		return damagef("it has %d pages in use, but %d can be reached", s.used()/s.pageSize, counted/s.pageSize)
	}
	return nil
}

// roots returns the root of the tree of buckets, and those of the buckets that have own pages.
func (s *snapshot) roots() ([]page, error) {
	top, err := s.node(s.meta.root())
	if err != nil {
		return nil, err
	}
	var headers [][]byte
	if err := s.eachBucket(func(_, header []byte) { headers = append(headers, header) }); err != nil {
		return nil, err
	}
	roots := []page{top}
	for _, header := range headers {
		root, err := s.bucketRoot(header)
		if err != nil {
			return nil, err
		}
		if len(header) == bucketHeaderSize {
			roots = append(roots, root)
		}
	}
	return roots, nil
}
