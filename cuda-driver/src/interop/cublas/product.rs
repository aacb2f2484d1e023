//! The shape of a matrix product, and whether buffers fit it.

use cuda_driver::{Error, ErrorKind, Result};

/// `c = alpha * a * b + beta * c`, where `a` has `m` rows and `k` columns, and `b` has `k` rows and `n` columns.
///
/// By default `alpha` is 1, `beta` is 0, nothing is transposed, and the matrices have no gaps.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Product {
    is_row_major: bool,
    sizes: [usize; 3],
    transposed: [bool; 2],
    pub(super) scale: [f64; 2],
    leading: Option<[usize; 3]>,
    count: usize,
    strides: Option<[usize; 3]>,
}

/// A product in cuBLAS's own terms, in which matrices are stored by columns.
pub(super) struct Checked {
    /// Whether cuBLAS gets `b` first. The transpose of a product is that of the transposes, the other way round.
    pub(super) is_swapped: bool,
    pub(super) sizes: [i32; 3],
    pub(super) transposed: [i32; 2],
    pub(super) leading: [i32; 3],
    pub(super) strides: [i64; 3],
    pub(super) count: i32,
}

impl Product {
    /// For matrices that are stored row by row, as in C, Rust and PyTorch.
    pub fn row_major(m: usize, n: usize, k: usize) -> Self {
        Self {
            is_row_major: true,
            sizes: [m, n, k],
            transposed: [false; 2],
            scale: [1.0, 0.0],
            leading: None,
            count: 1,
            strides: None,
        }
    }

    /// For matrices that are stored column by column, as in cuBLAS's manual.
    pub fn column_major(m: usize, n: usize, k: usize) -> Self {
        Self {
            is_row_major: false,
            ..Self::row_major(m, n, k)
        }
    }

    /// The buffer holds the transpose of `a`, which has `k` rows and `m` columns.
    pub fn transpose_a(mut self) -> Self {
        self.transposed[0] = true;
        self
    }

    /// The buffer holds the transpose of `b`, which has `n` rows and `k` columns, as a linear layer's weights do.
    pub fn transpose_b(mut self) -> Self {
        self.transposed[1] = true;
        self
    }

    /// Sets `alpha` and `beta`. With a `beta` of 0, `c` is not read.
    pub fn scale(mut self, alpha: f64, beta: f64) -> Self {
        self.scale = [alpha, beta];
        self
    }

    /// For `a`, `b` and `c` as they are stored: the elements from the start of one row to the next, or if column-major, of one column.
    pub fn leading(mut self, elements: [usize; 3]) -> Self {
        self.leading = Some(elements);
        self
    }

    /// Makes `count` products, whose matrices follow each other in the buffers.
    pub fn batch(mut self, count: usize) -> Self {
        self.count = count;
        self
    }

    /// For `a`, `b` and `c`: the elements from the start of one matrix of a batch to the next. With 0, all share one input.
    pub fn strides(mut self, elements: [usize; 3]) -> Self {
        self.strides = Some(elements);
        self
    }

    /// `None` if there is nothing to compute. `lengths` are those of the three buffers.
    pub(super) fn check(&self, lengths: [usize; 3]) -> Result<Option<Checked>> {
        let [m, n, k] = self.sizes;
        let shapes = [
            (m, k, self.transposed[0]),
            (k, n, self.transposed[1]),
            (m, n, false),
        ];
        let (mut leading, mut strides) = ([0; 3], [0; 3]);
        for (index, (rows, columns, is_transposed)) in shapes.into_iter().enumerate() {
            let (lines, width) = match self.is_row_major == is_transposed {
                true => (columns, rows),
                false => (rows, columns),
            };
            (leading[index], strides[index]) =
                self.check_matrix(index, lines, width, lengths[index])?;
        }
        let mut checked = Checked {
            is_swapped: self.is_row_major,
            sizes: [narrow("m", m)?, narrow("n", n)?, narrow("k", k)?],
            transposed: self.transposed.map(i32::from),
            leading,
            strides,
            count: narrow("the batch", self.count)?,
        };
        if checked.is_swapped {
            checked.sizes.swap(0, 1);
            checked.transposed.swap(0, 1);
            checked.leading.swap(0, 1);
            checked.strides.swap(0, 1);
        }
        Ok((m > 0 && n > 0 && self.count > 0).then_some(checked))
    }

    /// Gives the leading dimension and the stride of a matrix that is stored as so many `lines` of this `width`.
    fn check_matrix(
        &self,
        index: usize,
        lines: usize,
        width: usize,
        length: usize,
    ) -> Result<(i32, i64)> {
        let (name, count) = (["a", "b", "c"][index], self.count as u128);
        let line = if self.is_row_major { "row" } else { "column" };
        let leading = self.leading.map_or(width, |all| all[index]);
        if leading < width {
            return refuse(format!(
                "a {line} of `{name}` has {width} elements, but its leading dimension is {leading}"
            ));
        }
        let narrowed = narrow("a leading dimension", leading.max(1))?;
        let (lines, width, leading) = (lines as u128, width as u128, leading as u128);
        let stride = self
            .strides
            .map_or(lines * leading, |all| all[index] as u128);
        if lines == 0 || width == 0 || count == 0 {
            return Ok((narrowed, 0));
        }
        let extent = (lines - 1) * leading + width;
        let needed = (count - 1).saturating_mul(stride).saturating_add(extent);
        if needed > length as u128 {
            let matrices = match count {
                1 => String::new(),
                _ => format!(", in each of {count} matrices that are {stride} apart"),
            };
            return refuse(format!(
                "`{name}` has {length} elements, but needs {needed}: {lines} {line}s of {width} that are {leading} apart{matrices}"
            ));
        }
        // The results may follow each other, or lie side by side as the heads of an attention layer do.
        let is_apart =
            stride >= extent || stride >= width && (count - 1) * stride + width <= leading;
        if name == "c" && count > 1 && !is_apart {
            return refuse(format!(
                "the results must not overlap, but each takes {extent} elements of `c`, and they are {stride} apart"
            ));
        }
        // With more than one matrix, the stride is less than the buffer's length.
        Ok((narrowed, if count > 1 { stride as i64 } else { 0 }))
    }
}

fn narrow(what: &str, value: usize) -> Result<i32> {
    i32::try_from(value).or_else(|_| {
        refuse(format!(
            "{what} is {value}, but cuBLAS takes at most {}",
            i32::MAX
        ))
    })
}

#[cold]
fn refuse<T>(reason: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidArgument, reason))
}
