//! Kernels, variables and C functions, as PTX and the C++ compiler describe them.

use std::fmt;

use crate::behaviour::Behaviour;
use crate::spelling::comparable;

/// Everything that an image exports, or the C functions of a source or a header.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signatures {
    /// The kernels, in the order of the PTX.
    pub kernels: Vec<Kernel>,
    /// The `__device__` and `__constant__` variables, in the order of the PTX.
    pub variables: Vec<Variable>,
    /// The host functions with C linkage, by name. An image has none.
    pub functions: Vec<Function>,
    /// The structs that their types hold or point at. Signature files of format 1 have none.
    pub structs: Vec<Struct>,
}

impl Signatures {
    /// The kernels that `name` means: a symbol, a C++ name such as `blas::scale<float, 4>`, or a
    /// C++ name with its parameters such as `fill(float*, int)`. Spacing does not matter. More than
    /// one comes back when the name is overloaded.
    pub fn kernels_named(&self, name: &str) -> Vec<&Kernel> {
        if let Some(kernel) = self.kernels.iter().find(|kernel| kernel.symbol == name) {
            return vec![kernel];
        }
        let called = |matches: &dyn Fn(&str) -> bool| -> Vec<&Kernel> {
            let is_called = |kernel: &&Kernel| {
                matches(&kernel.name) || kernel.aliases.iter().any(|it| matches(it))
            };
            self.kernels.iter().filter(is_called).collect()
        };
        // The usual spellings come first, because a macro asks for hundreds of names unoptimised.
        let respaced = name
            .split(',')
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(", ");
        let exact = called(&|known| known == name || known == respaced);
        if !exact.is_empty() {
            return exact;
        }
        let wanted = comparable(name);
        if wanted.ends_with(')') {
            self.kernels
                .iter()
                .filter(|it| comparable(&it.to_string()) == wanted)
                .collect()
        } else {
            called(&|known| comparable(known) == wanted)
        }
    }

    /// The members of a type, if it is a struct whose members were recorded.
    pub fn struct_of(&self, ty: &Type) -> Option<&Struct> {
        let name = ty.spelling.trim_start_matches("const ");
        self.structs.iter().find(|it| it.name == name)
    }

    /// The variable with this symbol or C++ name.
    pub fn variable_named(&self, name: &str) -> Option<&Variable> {
        let wanted = comparable(name);
        let variables = || self.variables.iter();
        variables()
            .find(|variable| variable.symbol == name)
            .or_else(|| variables().find(|variable| comparable(&variable.name) == wanted))
    }
}

/// One `__global__` function. It prints as its C++ signature, `scale<float>(const float*, int)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// The name that the driver knows it by.
    pub symbol: String,
    /// The C++ name, with namespaces and template arguments; the symbol if only PTX was read.
    pub name: String,
    /// Other names: those that the build script instantiated it by, or with C linkage its
    /// qualified name.
    pub aliases: Vec<String>,
    /// The parameters, in order.
    pub params: Vec<Param>,
    /// What the source calls the parameters, with `_` for one that has no name. Empty if that is not known.
    pub param_names: Vec<String>,
    /// The largest block (`.maxntid`, from `__launch_bounds__`); only the product is binding.
    pub max_threads: Option<[u32; 3]>,
    /// The only block shape allowed (`.reqntid`).
    pub required_threads: Option<[u32; 3]>,
    /// The only cluster shape allowed (`.reqnctapercluster`, from `__cluster_dims__`).
    pub required_cluster: Option<[u32; 3]>,
    /// What its code does, for each architecture. Empty for a fatbin with a signature file of format 1.
    pub behaviours: Vec<Behaviour>,
}

impl Kernel {
    /// What the code does that the driver made from the PTX for `architecture`.
    pub fn behaviour_on(&self, architecture: u32) -> Option<Behaviour> {
        let any_matches = self
            .behaviours
            .iter()
            .any(|it| it.architecture == architecture);
        // The driver does not tell `sm_90` from `sm_90a`.
        let candidates = self
            .behaviours
            .iter()
            .filter(|it| !any_matches || it.architecture == architecture);
        candidates.cloned().reduce(Behaviour::either)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<_> = self.params.iter().map(Param::to_string).collect();
        write!(f, "{}({})", self.name, params.join(", "))
    }
}

/// One host function with C linkage. It prints as its signature, `int attend(int, const float*)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// The parameters, in order, each with its C++ type.
    pub params: Vec<Param>,
    /// What it returns, which is of [`Kind::Void`] if nothing.
    pub result: Type,
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<_> = self.params.iter().map(Param::to_string).collect();
        let result = &self.result.spelling;
        write!(f, "{result} {}({})", self.name, params.join(", "))
    }
}

/// One parameter of a kernel or a function. It prints as its C++ type, or else as what the PTX tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in the parameter block.
    pub align: u64,
    /// How the PTX declares it.
    pub class: Class,
    /// Its C++ type, unless only PTX was read.
    pub ty: Option<Type>,
}

impl From<Type> for Param {
    /// A parameter that only C++ describes.
    fn from(ty: Type) -> Self {
        let class = match ty.kind {
            Kind::Float => Class::Float,
            Kind::Pointer(_) => Class::Pointer,
            Kind::Bool | Kind::Char | Kind::Signed | Kind::Unsigned | Kind::Enum => Class::Integer,
            _ => Class::Bytes,
        };
        Self {
            size: ty.size,
            align: ty.align,
            class,
            ty: Some(ty),
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.size.saturating_mul(8);
        match (&self.ty, self.class) {
            (Some(ty), _) => f.write_str(&ty.spelling),
            (None, Class::Float) => write!(f, ".f{bits}"),
            (None, Class::Integer) => write!(f, ".u{bits}"),
            (None, Class::Pointer) => write!(f, ".u{bits} .ptr"),
            (None, Class::Bits) => write!(f, ".b{bits}"),
            (None, Class::Bytes) => write!(f, ".align {} .b8[{}]", self.align, self.size),
        }
    }
}

/// What PTX tells of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// `.f32` and its kin.
    Float,
    /// `.u32`, `.s32` and their kin: an integer of either sign, a `bool`, or at 64 bits a pointer.
    Integer,
    /// An integer marked `.ptr`.
    Pointer,
    /// `.b32` and its kin: any scalar of that size. Newer compilers declare floats so too.
    Bits,
    /// An array: a struct, or for a variable anything at all.
    Bytes,
}

/// A C++ type, with typedefs resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    /// As C++ writes it: `const float*`.
    pub spelling: String,
    /// `sizeof`, or 0 for `void`, a function or an incomplete type.
    pub size: u64,
    /// `alignof`, or 0 where the size is.
    pub align: u64,
    /// Whether it is `const` itself. For `const float*` that is true of the pointee.
    pub is_const: bool,
    /// What sort of type it is.
    pub kind: Kind,
}

impl Type {
    /// The type inside all array brackets.
    pub fn innermost(&self) -> &Self {
        match &self.kind {
            Kind::Array(element) => element.innermost(),
            _ => self,
        }
    }

    /// Whether it is `const`, or an array of something that is.
    pub fn is_const(&self) -> bool {
        self.is_const || self.innermost().is_const
    }
}

/// The sorts of C++ type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `void`, behind a pointer.
    Void,
    /// `bool`.
    Bool,
    /// Plain `char`, whose sign depends on the host.
    Char,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// `float` or `double`.
    Float,
    /// `__half` or `_Float16`.
    Half,
    /// `__nv_bfloat16` or `__bf16`.
    BFloat16,
    /// An enumeration, scoped or not.
    Enum,
    /// A struct, class or union, `float4` included.
    Struct,
    /// A pointer to, or a reference to, this type.
    Pointer(Box<Type>),
    /// An array of this type; its length follows from the sizes.
    Array(Box<Type>),
    /// Anything else, such as a function or a pointer to a member.
    Other,
}

/// The data members of a C++ struct, class or union.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Struct {
    /// As [`Type::spelling`] has it, less `const`.
    pub name: String,
    /// By offset, those of its bases included. Empty if they are hidden.
    pub members: Vec<Member>,
    /// Why C++ does not tell its members, worded to follow the struct's name: `has a bit-field`.
    pub hidden: Option<String>,
}

/// One data member of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its name in C++.
    pub name: String,
    /// Where it starts, in bytes.
    pub offset: u64,
    /// Its type.
    pub ty: Type,
}

/// One `__device__`, `__managed__` or `__constant__` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// The name that the driver knows it by.
    pub symbol: String,
    /// The C++ name; the symbol if only PTX was read.
    pub name: String,
    /// Where it lives.
    pub space: Space,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment.
    pub align: u64,
    /// How the PTX declares it.
    pub class: Class,
    /// Its C++ type, unless only PTX was read or C++ has no name for it.
    pub ty: Option<Type>,
    /// Whether a kernel that does not name it may reach it, or what it points to: its address, or an address that
    /// it holds, is passed on.
    pub escapes: bool,
}

/// The memory that a variable lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// `__device__` or `__managed__`: kernels may write it.
    Global,
    /// `__constant__`: kernels only read it.
    Constant,
}
