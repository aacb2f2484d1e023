//! The driver API as plain data, between the headers and the Rust that is written for it.
//!
//! Types are held as Rust source text.

/// Everything that the bindings declare, in the header's order.
#[derive(Debug, Default)]
pub struct Api {
    pub constants: Vec<Constant>,
    pub enums: Vec<Enum>,
    pub handles: Vec<Alias>,
    pub aliases: Vec<Alias>,
    pub records: Vec<Record>,
    pub functions: Vec<Function>,
}

/// An object-like macro with a value.
#[derive(Debug)]
pub struct Constant {
    pub name: String,
    pub ty: String,
    pub value: String,
}

#[derive(Debug)]
pub struct Enum {
    pub name: String,
    pub repr: &'static str,
    pub values: Vec<(String, i64)>,
}

/// A typedef. For a handle, `target` is the incomplete struct that it points to.
#[derive(Debug)]
pub struct Alias {
    pub name: String,
    pub target: String,
}

/// A struct or union, with the layout that clang gave it.
#[derive(Debug, Default)]
pub struct Record {
    pub name: String,
    pub is_union: bool,
    /// Whether the header asks for more alignment than the fields need.
    pub is_overaligned: bool,
    pub derives_debug: bool,
    pub size: i64,
    pub align: i64,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub ty: String,
    /// Unknown for an anonymous member.
    pub offset: Option<i64>,
}

impl Field {
    /// Whether this is spare room, which later headers carve new fields out of.
    pub fn is_reserved(&self) -> bool {
        let name = self.name.trim_start_matches('_');
        ["reserved", "pad", "oversize", "internal_padding"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    }
}

/// An exported function. All of them return `CUresult`.
#[derive(Debug)]
pub struct Function {
    pub name: String,
    /// Names and types.
    pub parameters: Vec<(String, String)>,
    /// The driver version that introduced it, such as 12040.
    pub since: u32,
}
