//! A C++ type as a flat table, which a constant can hold and a constant function can walk.

use crate::signatures::{Kind, Member, Signatures, Struct, Type};

/// How many parts one type may be made of, and how deep they may nest.
const MAX_PARTS: usize = 1 << 14;
const MAX_DEPTH: usize = 32;

/// A type, or one of its members, elements or pointees.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// Empty unless it is a member.
    pub name: &'a str,
    /// The [`name_keys`] of that.
    pub keys: [u64; 3],
    /// Where a member starts in its struct.
    pub offset: usize,
    /// As [`Type::spelling`].
    pub spelling: &'a str,
    /// As [`Type::size`].
    pub size: usize,
    /// As [`Type::align`].
    pub align: usize,
    /// What sort of type it is.
    pub shape: Shape<'a>,
    /// The start and the length of the run of the table that has its members, its element or its pointee.
    pub inner: (usize, usize),
}

/// A [`Kind`], together with what is known of a struct's members.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "most are those of `Kind`")]
pub enum Shape<'a> {
    Bool,
    Char,
    Signed,
    Unsigned,
    Float,
    Half,
    BFloat16,
    Enum,
    /// It has no pointee if any will do.
    Pointer {
        is_const: bool,
    },
    Array,
    /// Members that take no room are left out. Those of an anonymous union overlap.
    Struct,
    /// A struct that CUDA defines, such as `float4` or `__half2`.
    Vector,
    /// A struct whose members C++ does not tell, and why.
    Hidden(&'a str),
    /// Only its size is known.
    Other,
}

impl Signatures {
    /// `ty` and then all that is in it. With `follow`, that includes what its own pointers point at.
    pub fn parts<'a>(&'a self, ty: &'a Type, follow: bool) -> Vec<Part<'a>> {
        let mut parts = vec![Part::new("", 0, ty)];
        self.expand(&mut parts, 0, ty, follow, 0);
        parts
    }

    /// The offset of each pointer in a parameter, and the alignment of what it points at.
    pub fn pointee_alignments(&self, ty: &Type) -> Vec<(usize, usize)> {
        let parts = self.parts(ty, true);
        let (mut due, mut found) = (vec![(0, &parts[0])], Vec::new());
        while let Some((at, part)) = due.pop() {
            match (part.shape, part.inside(&parts)) {
                (Shape::Pointer { .. }, [pointee]) => found.push((at, pointee.align)),
                (Shape::Array, [element]) => {
                    let offsets = (0..part.size).step_by(element.size);
                    due.extend(offsets.map(|offset| (at + offset, element)));
                }
                (_, members) => due.extend(members.iter().map(|it| (at + it.offset, it))),
            }
        }
        found
    }

    /// Fills in the part at `index`, and appends those inside it.
    fn expand<'a>(
        &'a self,
        parts: &mut Vec<Part<'a>>,
        index: usize,
        ty: &'a Type,
        follow: bool,
        depth: usize,
    ) {
        if parts.len() > MAX_PARTS || depth == MAX_DEPTH {
            parts[index].shape = Shape::Hidden("is made of too many types");
            return;
        }
        let (shape, inner) = self.shape_of(ty, follow);
        let follow = follow && !matches!(shape, Shape::Pointer { .. });
        let start = parts.len();
        (parts[index].shape, parts[index].inner) = (shape, (start, inner.len()));
        parts.extend((inner.iter()).map(|&(name, offset, ty)| Part::new(name, offset, ty)));
        for (index, (.., ty)) in (start..).zip(inner) {
            self.expand(parts, index, ty, follow, depth + 1);
        }
    }

    /// With the name, offset and type of each part directly inside it.
    fn shape_of<'a>(
        &'a self,
        ty: &'a Type,
        follow: bool,
    ) -> (Shape<'a>, Vec<(&'a str, u64, &'a Type)>) {
        let shape = match (&ty.kind, self.struct_of(ty)) {
            (Kind::Pointer(pointee), _) => {
                let is_const = pointee.is_const() || pointee.kind == Kind::Other;
                let is_known = pointee.size > 0 || self.struct_of(pointee).is_some();
                let inner = (follow && is_known).then_some(("", 0, &**pointee));
                return (Shape::Pointer { is_const }, Vec::from_iter(inner));
            }
            (Kind::Array(element), _) if element.size > 0 => {
                return (Shape::Array, vec![("", 0, element)]);
            }
            (Kind::Struct, Some(Struct { hidden, .. })) if hidden.is_some() || ty.size == 0 => {
                Shape::Hidden(hidden.as_deref().unwrap_or("has no known size"))
            }
            (Kind::Struct, Some(Struct { name, members, .. })) => {
                let members = members.iter().filter(|member| member.ty.size > 0);
                let inner = members.map(|Member { name, offset, ty }| (&**name, *offset, ty));
                let shape = match is_vector(name) {
                    true => Shape::Vector,
                    false => Shape::Struct,
                };
                return (shape, inner.collect());
            }
            (Kind::Bool, _) => Shape::Bool,
            (Kind::Char, _) => Shape::Char,
            (Kind::Signed, _) => Shape::Signed,
            (Kind::Unsigned, _) => Shape::Unsigned,
            (Kind::Float, _) => Shape::Float,
            (Kind::Half, _) => Shape::Half,
            (Kind::BFloat16, _) => Shape::BFloat16,
            (Kind::Enum, _) => Shape::Enum,
            (Kind::Void | Kind::Struct | Kind::Array(_) | Kind::Other, _) => Shape::Other,
        };
        (shape, Vec::new())
    }
}

impl<'a> Part<'a> {
    fn new(name: &'a str, offset: u64, ty: &'a Type) -> Self {
        Self {
            name,
            keys: name_keys(name),
            offset: offset as usize,
            spelling: &ty.spelling,
            size: ty.size as usize,
            align: ty.align as usize,
            shape: Shape::Other,
            inner: (0, 0),
        }
    }

    /// The parts directly inside it, out of the table that it is in.
    pub const fn inside<'t>(&self, parts: &'t [Self]) -> &'t [Self] {
        parts.split_at(self.inner.0).1.split_at(self.inner.1).0
    }
}

/// Hashes of a member's or a field's name, from strict to loose: as it is; without case and underscores;
/// and also without the prefix of `m_rows` or `mRows`. Comparing these takes a constant one step.
pub fn name_keys(name: &str) -> [u64; 3] {
    // FNV-1a, since the macro and the library have to agree.
    let hash = |text: &str| {
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    };
    let loose = |text: &str| hash(&text.replace('_', "").to_lowercase());
    let is_word = |rest: &&str| rest.starts_with(|c: char| c == '_' || c.is_uppercase());
    let bare = name.strip_prefix('m').filter(is_word).unwrap_or(name);
    [hash(name), loose(name), loose(bare)]
}

/// Whether it is one of CUDA's own types, for which other crates have types with the same lanes.
fn is_vector(name: &str) -> bool {
    const LANES: &str =
        "char uchar short ushort int uint long ulong longlong ulonglong float double";
    let unaligned = name.trim_end_matches("_16a").trim_end_matches("_32a");
    let lane = unaligned.strip_suffix(['1', '2', '3', '4']);
    LANES.split(' ').any(|it| Some(it) == lane)
        || ["__half", "__nv_bfloat16", "__nv_fp"]
            .iter()
            .any(|start| name.starts_with(start))
        || matches!(name, "dim3" | "CUtensorMap_st")
}
