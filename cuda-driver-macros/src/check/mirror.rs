//! Writes the Rust type for a C++ one, and the definitions of the structs in it.

use std::collections::{HashMap, HashSet};
use std::fmt;

use cuda_driver_image::{self as cpp, Kind, Shape};

use crate::source::Image;

/// Where a value is, which decides what may be in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// It may hold `bool` and views.
    Argument,
    /// It must be `Pod`.
    Buffer,
}

/// The structs that have been met. It prints as their definitions, which follow a declaration.
pub(super) struct Mirrors<'a> {
    image: &'a Image,
    /// By the C++ name. A type with views ends in `<'a>`.
    types: HashMap<(String, Place), String>,
    names: HashSet<String>,
    definitions: Vec<String>,
}

impl<'a> Mirrors<'a> {
    pub(super) fn new(image: &'a Image) -> Self {
        Self {
            image,
            types: HashMap::new(),
            names: HashSet::new(),
            definitions: Vec::new(),
        }
    }

    pub(super) fn of(&mut self, ty: &cpp::Type, place: Place) -> String {
        let bits = ty.size.saturating_mul(8);
        match &ty.kind {
            Kind::Bool if place == Place::Argument => "bool".into(),
            Kind::Void | Kind::Bool | Kind::Char => "u8".into(),
            Kind::Signed | Kind::Enum => format!("i{bits}"),
            Kind::Pointer(pointee) if place == Place::Argument => {
                let view = if pointee.is_const() {
                    "View"
                } else {
                    "ViewMut"
                };
                format!(
                    "cuda_driver::{view}<'a, {}>",
                    self.of(pointee, Place::Buffer)
                )
            }
            Kind::Unsigned | Kind::Pointer(_) => format!("u{bits}"),
            Kind::Float => format!("f{bits}"),
            Kind::Half => "half::f16".into(),
            Kind::BFloat16 => "half::bf16".into(),
            Kind::Array(inner) => format!(
                "[{}; {}]",
                self.of(inner, place),
                ty.size / inner.size.max(1)
            ),
            Kind::Struct | Kind::Other if ty.size == 0 => "u8".into(),
            Kind::Struct | Kind::Other => {
                ready_made(ty, place).unwrap_or_else(|| self.compound(ty, place))
            }
        }
    }

    fn compound(&mut self, ty: &cpp::Type, place: Place) -> String {
        let image = self.image;
        let parts = image.signatures.parts(ty, false);
        let members = image
            .signatures
            .struct_of(ty)
            .into_iter()
            .flat_map(|it| &it.members);
        let members = Vec::from_iter(members.filter(|it| it.ty.size > 0));
        let is_vector = matches!(parts[0].shape, Shape::Vector);
        let is_opaque = members.is_empty() || super::members::hides_members(&parts[0], &parts);
        // With no members to mirror, any type of the right size and alignment will do.
        let lane = ty.align.clamp(1, 16);
        let words = format!("[u{}; {}]", lane * 8, ty.size / lane);
        match &members[..] {
            _ if is_opaque && ty.align <= 16 => return words,
            // The alignment of an element is checked at each launch, so an array will do.
            [first, ..] if is_vector && place == Place::Buffer && members.len() > 1 => {
                return format!("[{}; {}]", self.of(&first.ty, place), members.len());
            }
            _ => {}
        }
        // A struct that is the same in both places is written once.
        let differs = |it: &cpp::Part<'_>| matches!(it.shape, Shape::Pointer { .. } | Shape::Bool);
        let cpp_name = ty.spelling.trim_start_matches("const ");
        let known = |place| self.types.get(&(cpp_name.to_owned(), place));
        if let Some(known) =
            known(place).or(known(Place::Buffer).filter(|_| !parts.iter().any(differs)))
        {
            return known.clone();
        }
        let name = unique(type_name(cpp_name), &mut self.names);
        let (mut fields, mut end, mut taken) = (Vec::new(), 0, HashSet::new());
        let mut pad = |fields: &mut Vec<String>, bytes: u64, next_align: u64| {
            // `Pod` allows no padding, and `alignas` on a member makes more than Rust would.
            if bytes
                >= if place == Place::Buffer {
                    1
                } else {
                    next_align
                }
            {
                fields.push(format!(
                    "{}: [u8; {bytes}]",
                    unique("_padding".into(), &mut taken)
                ));
            }
        };
        if is_opaque {
            (fields, end) = (vec![format!("words: {words}")], ty.size);
        }
        let mut natural_align = 1;
        for member in members.iter().filter(|_| !is_opaque) {
            pad(
                &mut fields,
                member.offset.saturating_sub(end),
                member.ty.align,
            );
            fields.push(format!(
                "{}: {}",
                identifier(&member.name),
                self.of(&member.ty, place)
            ));
            (end, natural_align) = (
                member.offset + member.ty.size,
                member.ty.align.max(natural_align),
            );
        }
        pad(&mut fields, ty.size.saturating_sub(end), ty.align);
        let fields = fields.join(", ");
        let rust = format!("{name}{}", if fields.contains("'a") { "<'a>" } else { "" });
        let layout = match ty.align {
            align if align < natural_align => format!(", packed({align})"),
            align if align > natural_align => format!(", align({align})"),
            _ => String::new(),
        };
        let derives = match place {
            Place::Argument => "cuda_driver::Param",
            Place::Buffer => "Clone, Copy, cuda_driver::Param, bytemuck::Pod, bytemuck::Zeroable",
        };
        (self.definitions).push(format!(
            "#[derive({derives})] #[repr(C{layout})] struct {rust} {{ {fields} }}"
        ));
        self.types
            .insert((cpp_name.to_owned(), place), rust.clone());
        rust
    }
}

impl fmt::Display for Mirrors<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.definitions.is_empty() {
            write!(
                f,
                "\nand outside the block:\n{}",
                self.definitions.join("\n")
            )?;
        }
        Ok(())
    }
}

/// The type that there already is for one of CUDA's own.
fn ready_made(ty: &cpp::Type, place: Place) -> Option<String> {
    Some(match ty.spelling.trim_start_matches("const ") {
        name @ ("float2" | "float3" | "float4" | "double2" | "int2" | "int3" | "int4" | "uint2"
        | "uint3" | "uint4" | "uchar4" | "__half2") => {
            format!("cuda_driver::vector::{}", type_name(name))
        }
        "__nv_bfloat162" => "cuda_driver::vector::BFloat162".into(),
        "__nv_fp8_e4m3" => "float8::F8E4M3".into(),
        "__nv_fp8_e5m2" => "float8::F8E5M2".into(),
        "CUtensorMap_st" if place == Place::Argument => {
            "cuda_driver::TensorMap<'a, /* its element */ u8>".into()
        }
        _ => return None,
    })
}

/// `SpanFloat` for `ops::span<const float>`.
fn type_name(cpp: &str) -> String {
    let paths = cpp.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':'));
    let words = paths
        .filter_map(|it| it.rsplit(':').next())
        .flat_map(|it| it.split('_'));
    let capitalized = words.filter(|it| *it != "const").flat_map(|word| {
        let mut letters = word.chars();
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
    });
    identifier(&String::from_iter(capitalized))
}

/// A C++ name as Rust can write it.
pub(super) fn identifier(cpp: &str) -> String {
    let words = cpp.split(|c: char| !c.is_alphanumeric() && c != '_');
    let name = Vec::from_iter(words.filter(|it| !it.is_empty())).join("_");
    // `gen` is a keyword only since the edition of 2024, and the parser does not know it.
    let is_valid = |it: &String| it != "gen" && syn::parse_str::<syn::Ident>(it).is_ok();
    let candidates = [name.clone(), format!("r#{name}")];
    candidates
        .into_iter()
        .find(is_valid)
        .unwrap_or(format!("_{name}_"))
}

/// The name, with a number after it if it is taken.
pub(super) fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{number}"));
    let mut names = std::iter::once(name.clone()).chain(numbered);
    names
        .find(|it| taken.insert(it.clone()))
        .unwrap_or_default()
}
