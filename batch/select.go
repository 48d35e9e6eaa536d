package batch

// Select returns a new block with copies of the rows whose keep is true.
func (b *Block) Select(keep []bool) *Block {
	out := b.Schema.NewBlock()
	for i := range b.Columns {
		out.Columns[i].copyKept(&b.Columns[i], keep)
	}
	for row, origin := range b.Origins {
		if !keep[row] {
			continue
		}
		for i := range b.Absences {
			if why := b.Absences[i].At(row); why != Given {
				out.Absences[i].Set(out.Rows(), why)
			}
		}
		out.Origins = append(out.Origins, origin)
	}
	out.Deletes = appendKept(out.Deletes, b.Deletes, keep)
	return out
}

// copyKept fills an empty column with the kept rows of src. A nil keep keeps all.
func (c *Column) copyKept(src *Column, keep []bool) {
	t := c.Type
	switch {
	case t.Kind.IsFixed():
		c.copyKeptValues(src, keep, t.Width)
	case t.Kind.IsString():
		values := src.Strings()
		for row := range src.Len {
			if value := values.Next(); kept(keep, row) {
				c.AppendString(value)
			}
		}
	case t.Kind == LowCardinality:
		c.IndexWidth = src.IndexWidth
		c.copyKeptValues(src, keep, src.IndexWidth)
		c.copyKeptChildren(src, nil)
	case t.Kind == Nullable:
		c.copyKeptValues(src, keep, 1)
		c.copyKeptChildren(src, keep)
	case t.Kind == Tuple:
		c.copyKeptValues(src, keep, 0)
		c.copyKeptChildren(src, keep)
	case t.Kind == Variant:
		c.copyKeptValues(src, keep, 1)
		c.copyKeptMembers(src, keep)
	default:
		c.copyKeptElements(src, keep)
	}
}

func (c *Column) copyKeptValues(src *Column, keep []bool, width int) {
	for row := range src.Len {
		if kept(keep, row) {
			c.Data = append(c.Data, src.Data[row*width:(row+1)*width]...)
			c.Len++
		}
	}
}

func (c *Column) copyKeptChildren(src *Column, keep []bool) {
	for i := range c.Children {
		c.Children[i].copyKept(&src.Children[i], keep)
	}
}

func (c *Column) copyKeptMembers(src *Column, keep []bool) {
	keepByMember := make([][]bool, len(c.Children))
	for row, member := range src.Data {
		if member != NullMember {
			keepByMember[member] = append(keepByMember[member], kept(keep, row))
		}
	}
	for i := range c.Children {
		c.Children[i].copyKept(&src.Children[i], keepByMember[i])
	}
}

func (c *Column) copyKeptElements(src *Column, keep []bool) {
	keepElement := make([]bool, src.Children[0].Len)
	var start, total uint64
	for row, end := range src.Ends {
		if kept(keep, row) {
			for i := start; i < end; i++ {
				keepElement[i] = true
			}
			total += end - start
			c.SetShape(c.Len, src.Shape(row))
			c.Ends = append(c.Ends, total)
			c.Len++
		}
		start = end
	}
	c.copyKeptChildren(src, keepElement)
}

func kept(keep []bool, row int) bool { return keep == nil || keep[row] }

func appendKept(dst, src, keep []bool) []bool {
	for row, value := range src {
		if keep[row] {
			dst = append(dst, value)
		}
	}
	return dst
}
