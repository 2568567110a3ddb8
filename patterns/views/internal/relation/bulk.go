package relation

// PrepareToDelete says that so many rows are about to go. If they are a good part of the table,
// it drops the indexes, which are made again when they are next used. Taking each row out of
// them would be quadratic where many rows have the same key.
func (t *Table) PrepareToDelete(rows int) {
	const few, share = 1000, 16
	if rows > few && rows > t.Len()/share {
		t.indexes = Indexes[*Row]{}
	}
}
