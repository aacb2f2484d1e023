//! Declarations of registers, parameters and variables.

use super::Parser;
use super::scope::{MAX_NESTING, Symbol};
use super::tokens::Tokens;
use crate::ptx::code::{FIRST_PARAM, Function, MAX_LOCAL_BYTES};
use crate::ptx::types::Type;
use crate::ptx::{Param, ParseError, Variable};

/// The most that a kernel's parameters may take, as on the hardware.
const MAX_PARAM_BYTES: usize = 32764;
const MAX_ALIGN: usize = 1 << 16;
/// The most zeros that short rows of initial values may imply in one module.
const MAX_PADDING: usize = 64 << 20;

/// What comes between a state space and a name.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    ty: Type,
    /// How many of `ty` there are in a vector or a `.b128`.
    count: usize,
    align: usize,
}

impl Element {
    fn parse(tokens: &mut Tokens<'_>) -> Result<Self, ParseError> {
        let (mut ty, mut count, mut align, mut pointer) = (None, 1, 1, false);
        while let Some(word) = tokens.peek().strip_prefix('.') {
            match word {
                "align" => {
                    tokens.advance();
                    let value = tokens.count()? as usize;
                    if !value.is_power_of_two() || value > MAX_ALIGN {
                        let why =
                            format!("alignment {value} is not a power of two up to {MAX_ALIGN}");
                        return Err(tokens.error(why));
                    }
                    // After `.ptr` it describes what is pointed at.
                    align = if pointer { align } else { value };
                    continue;
                }
                "attribute" => {
                    tokens.skip_past(")")?;
                    continue;
                }
                "ptr" => pointer = true,
                "global" | "const" | "shared" | "local" if pointer => {}
                "v2" => count = 2,
                "v4" => count = 4,
                "b128" => (ty, count) = (Some(Type::U64), 2),
                "texref" | "samplerref" | "surfref" => ty = Some(Type::U64),
                _ => ty = Some(Type::named(word).ok_or_else(|| tokens.expected("a type"))?),
            }
            tokens.advance();
        }
        let ty = ty.ok_or_else(|| tokens.expected("a type"))?;
        let align = align.max(ty.bytes() * count);
        Ok(Self { ty, count, align })
    }

    /// Reads the `[..]` after a name. Returns the bytes of the whole, then of a row at each depth,
    /// down to one scalar. The whole has no bytes if its length is left out.
    fn sizes(self, tokens: &mut Tokens<'_>) -> Result<Vec<usize>, ParseError> {
        let mut lengths = Vec::new();
        while tokens.eat("[") {
            if lengths.len() == MAX_NESTING {
                return Err(tokens.error(format!("an array has at most {MAX_NESTING} dimensions")));
            }
            let open = lengths.is_empty() && tokens.peek() == "]";
            lengths.push(if open { 0 } else { tokens.count()? as usize });
            tokens.expect("]")?;
        }
        lengths.extend((self.count > 1).then_some(self.count));
        let mut sizes = vec![self.ty.bytes()];
        for length in lengths.into_iter().rev() {
            let size = sizes[0]
                .checked_mul(length)
                .filter(|&size| size as u64 <= 1 << 40);
            sizes.insert(
                0,
                size.ok_or_else(|| tokens.error("this array is larger than 1 TiB"))?,
            );
        }
        Ok(sizes)
    }
}

/// An initial value that is being read.
#[derive(Debug, Default)]
struct Initial {
    bytes: Vec<u8>,
    has_address: bool,
}

impl<'a> Parser<'a> {
    /// Reads a `.global`, `.const` or `.shared` statement, if one is next.
    pub(super) fn variables(&mut self, external: bool) -> Result<bool, ParseError> {
        if !matches!(self.tokens.peek(), ".global" | ".const" | ".shared") {
            return Ok(false);
        }
        let shared = self.tokens.advance() == ".shared";
        self.each_name(|parser, element, name| {
            let sizes = element.sizes(&mut parser.tokens)?;
            let symbol = if shared {
                let size = (!external).then_some(sizes[0]);
                parser.shared.push(super::link::Shared {
                    size,
                    align: element.align,
                });
                Symbol::Shared(parser.shared.len() as u32 - 1)
            } else if external {
                Symbol::Unsupported("a variable of another module")
            } else {
                parser.global(name, element, &sizes)?
            };
            parser.declare(name, false, symbol)
        })?;
        Ok(true)
    }

    /// Reads a `.reg`, `.local` or `.param` statement, if one is next.
    pub(super) fn locals(&mut self, function: &mut Function) -> Result<bool, ParseError> {
        if self.tokens.eat(".reg") {
            self.each_name(Self::register)?;
        } else if self.tokens.eat(".local") || self.tokens.eat(".param") {
            self.each_name(|parser, element, name| {
                parser.in_frame(element, name, function).map(drop)
            })?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads a list of parameters, if one is next. Without a frame they are a kernel's.
    pub(super) fn params(
        &mut self,
        mut frame: Option<&mut Function>,
    ) -> Result<Vec<Param>, ParseError> {
        let (mut params, mut end) = (Vec::new(), 0);
        let mut more = self.tokens.eat("(") && !self.tokens.eat(")");
        while more {
            let register = frame.is_some() && self.tokens.eat(".reg");
            if !register {
                self.tokens.expect(".param")?;
            }
            let element = Element::parse(&mut self.tokens)?;
            let name = self.tokens.name()?;
            if register {
                self.register(element, name)?;
            } else if let Some(function) = &mut frame {
                params.push(self.in_frame(element, name, function)?);
            } else {
                let param = self.place(
                    element,
                    FIRST_PARAM,
                    &mut end,
                    MAX_PARAM_BYTES,
                    "parameters",
                )?;
                self.declare(name, false, Symbol::KernelParam(param))?;
                params.push(param);
            }
            more = self.tokens.eat(",");
            if !more {
                self.tokens.expect(")")?;
            }
        }
        Ok(params)
    }

    pub(super) fn declare(
        &mut self,
        name: &'a str,
        family: bool,
        symbol: Symbol,
    ) -> Result<(), ParseError> {
        if self.scopes.declare(name, family, symbol) {
            Ok(())
        } else {
            Err(self.tokens.error(format!("`{name}` is declared twice")))
        }
    }

    fn each_name(
        &mut self,
        mut rest: impl FnMut(&mut Self, Element, &'a str) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        let element = Element::parse(&mut self.tokens)?;
        loop {
            let name = self.tokens.name()?;
            rest(self, element, name)?;
            if !self.tokens.eat(",") {
                return self.tokens.expect(";");
            }
        }
    }

    fn register(&mut self, element: Element, name: &'a str) -> Result<(), ParseError> {
        let family = self.tokens.eat("<");
        let count = if family { self.tokens.count()? } else { 1 };
        if family {
            self.tokens.expect(">")?;
        }
        let symbol = match element.count {
            1 => Symbol::Registers(count),
            _ => Symbol::Unsupported("a vector or 128-bit register"),
        };
        self.declare(name, family, symbol)
    }

    fn in_frame(
        &mut self,
        element: Element,
        name: &'a str,
        function: &mut Function,
    ) -> Result<Param, ParseError> {
        let end = &mut function.frame_bytes;
        let place = self.place(element, 0, end, MAX_LOCAL_BYTES, "local variables")?;
        function.frame_align = function.frame_align.max(element.align);
        self.declare(name, false, Symbol::Frame(place))?;
        Ok(place)
    }

    /// Reads a variable's dimensions and puts it after `end`, in an area whose address is `base`.
    fn place(
        &mut self,
        element: Element,
        base: usize,
        end: &mut usize,
        limit: usize,
        what: &str,
    ) -> Result<Param, ParseError> {
        let size = element.sizes(&mut self.tokens)?[0];
        let offset = (base + *end).next_multiple_of(element.align) - base;
        *end = offset.saturating_add(size);
        if *end > limit {
            let why = format!("the {what} take {end} bytes, but at most {limit} are allowed");
            return Err(self.tokens.error(why));
        }
        Ok(Param { offset, size })
    }

    fn global(
        &mut self,
        name: &str,
        element: Element,
        sizes: &[usize],
    ) -> Result<Symbol, ParseError> {
        let mut initial = Initial::default();
        if self.tokens.eat("=") {
            self.initial(element.ty, sizes, &mut initial)?;
        }
        let size = match sizes {
            [0, row, ..] => initial.bytes.len().next_multiple_of((*row).max(1)),
            _ => sizes[0],
        };
        let (name, align, init) = (name.to_owned(), element.align, initial.bytes);
        self.program.variables.push(Variable {
            name,
            size,
            align,
            init,
        });
        Ok(if initial.has_address {
            Symbol::Unsupported("a variable whose initial value holds an address")
        } else {
            Symbol::Variable(self.program.variables.len() as u32 - 1)
        })
    }

    fn initial(&mut self, ty: Type, sizes: &[usize], into: &mut Initial) -> Result<(), ParseError> {
        let [whole, row, ..] = *sizes else {
            return self.initial_scalar(ty, into);
        };
        self.tokens.expect("{")?;
        let start = into.bytes.len();
        let mut next = start;
        loop {
            if whole != 0 && next - start >= whole {
                return Err(self
                    .tokens
                    .error("there are more initial values than elements"));
            }
            self.padding += next.saturating_sub(into.bytes.len());
            if self.padding > MAX_PADDING {
                let why = format!("short rows of initial values imply over {MAX_PADDING} bytes");
                return Err(self.tokens.error(why));
            }
            into.bytes.resize(next, 0);
            self.initial(ty, &sizes[1..], into)?;
            next += row;
            if row == 0 {
                return Err(self.tokens.error("an empty row cannot have initial values"));
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect("}");
            }
        }
    }

    fn initial_scalar(&mut self, ty: Type, into: &mut Initial) -> Result<(), ParseError> {
        let mut bits = 0;
        let named = self.tokens.at_name();
        if !named {
            bits = self.tokens.literal()?.bits(ty);
        }
        // An address is `name+4`, `generic(name)`, or one byte of either: `0xff00(name)`.
        if named || self.tokens.peek() == "(" {
            (bits, into.has_address) = (0, true);
            while !matches!(self.tokens.peek(), "," | "}" | ";" | "") {
                self.tokens.advance();
            }
        }
        into.bytes.extend(&bits.to_le_bytes()[..ty.bytes()]);
        Ok(())
    }
}
