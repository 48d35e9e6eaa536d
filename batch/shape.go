package batch

import "encoding/binary"

// MaxDimensions is the most that an Array with Type.AnyDimensions can have.
const MaxDimensions = 6

// A Shape has the size of each dimension of an array, and then zeros. The zero
// Shape stands for one dimension.
type Shape [MaxDimensions]uint32

const shapeBytes = 4 * MaxDimensions

// Shape returns the shape of a row of an Array column.
func (c *Column) Shape(row int) (shape Shape) {
	for i := 0; i < len(shape) && row*shapeBytes < len(c.Data); i++ {
		shape[i] = binary.LittleEndian.Uint32(c.Data[row*shapeBytes+4*i:])
	}
	return shape
}

// SetShape gives a row its shape, after any earlier row's. Data ends with the
// last shape that is set, so arrays of one dimension cost nothing.
func (c *Column) SetShape(row int, shape Shape) {
	if shape == (Shape{}) {
		return
	}
	c.Data = append(c.Data, make([]byte, row*shapeBytes-len(c.Data))...)
	for _, size := range shape {
		c.Data = binary.LittleEndian.AppendUint32(c.Data, size)
	}
}
