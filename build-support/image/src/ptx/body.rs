//! Decodes a function's body into instructions whose names are numbered.
//!
//! Nothing is refused here. The driver judges the syntax, and what is not understood ends up as an unknown answer.

use std::collections::HashMap;

use super::tokens::{Tokens, is_name};

/// No instruction has half as many modifiers. More are dropped, which keeps the time linear.
const MAX_MODIFIERS: usize = 32;

/// A kernel or device function that has a body.
pub(super) struct Function<'a> {
    pub(super) symbol: &'a str,
    pub(super) results: Vec<&'a str>,
    /// Each with whether it is marked `.ptr`.
    pub(super) params: Vec<(&'a str, bool)>,
    /// Just after the opening brace.
    pub(super) body: Tokens<'a>,
}

/// What a name in a body stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name<'a> {
    Register,
    /// One of the function's parameters.
    Param {
        index: usize,
        is_pointer: bool,
    },
    /// Where the function leaves its result.
    Result,
    /// A `.param` that is filled for a call, or by one.
    Argument,
    /// A `.global` or `.const` variable.
    Variable(&'a str),
    /// `extern __shared__` memory.
    DynamicShared,
    /// Memory that no other launch can see or change: the stack, static shared memory and literals.
    Private,
    Function(&'a str),
    /// A register such as `%tid`, and its suffix such as `.x`.
    Special(&'a str, &'a str),
}

/// The special registers that tell threads or blocks apart, or size them.
const SPECIAL: [&str; 17] = [
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%laneid",
    "%warpid",
    "%smid",
    "%lanemask_eq",
    "%lanemask_le",
    "%lanemask_lt",
    "%lanemask_ge",
    "%lanemask_gt",
    "%clusterid",
    "%cluster_ctaid",
    "%cluster_ctarank",
    "%dynamic_smem_size",
    "%total_smem_size",
];

/// The axis that a special register's suffix names.
pub(super) fn axis_of(suffix: &str) -> Option<usize> {
    [".x", ".y", ".z"].iter().position(|&it| it == suffix)
}

/// `%r1`, `4`, `[%rd1+4]`, `{%r1, %r2}` or `(param0, param1)`.
#[derive(Default)]
pub(super) struct Operand {
    /// Indices into [`Body::names`]. An address starts with its base.
    pub(super) names: Vec<usize>,
    /// The number, or the offset of an address.
    pub(super) number: u64,
    /// The bracket that it is in, or nothing.
    pub(super) bracket: Option<char>,
    /// Whether it holds a comma, as a vector or a tensor's coordinates do.
    pub(super) is_list: bool,
}

impl Operand {
    pub(super) fn is_address(&self) -> bool {
        self.bracket == Some('[')
    }

    /// Its name, unless it is a number or a list.
    pub(super) fn name(&self) -> Option<usize> {
        self.names.first().copied().filter(|_| !self.is_list)
    }
}

pub(super) struct Instruction<'a> {
    /// `ld` in `ld.global.u32`.
    pub(super) opcode: &'a str,
    modifiers: Vec<&'a str>,
    pub(super) operands: Vec<Operand>,
}

impl<'a> Instruction<'a> {
    pub(super) fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// The type of the operands: the last modifier.
    pub(super) fn ty(&self) -> &'a str {
        self.modifiers.last().copied().unwrap_or_default()
    }

    /// Whether its operands are floating-point numbers.
    pub(super) fn is_float(&self) -> bool {
        self.ty().starts_with(".f")
    }

    /// The size of one element of the result, or 0 if the instruction names no type.
    pub(super) fn bytes(&self) -> u32 {
        let size = self.modifiers.iter().find_map(|it| type_bytes(it));
        size.unwrap_or(0) * if self.has(".wide") { 2 } else { 1 }
    }

    /// The size of all that a load or store moves.
    pub(super) fn vector_bytes(&self) -> u32 {
        let lanes = [(".v2", 2), (".v4", 4), (".v8", 8)];
        let lanes = lanes.into_iter().find(|(name, _)| self.has(name));
        self.bytes() * lanes.map_or(1, |(_, lanes)| lanes)
    }

    /// The names that it assigns to.
    pub(super) fn results(&self) -> &[usize] {
        match self.operands.first() {
            Some(first) if !first.is_address() && self.opcode != "call" => &first.names,
            _ => &[],
        }
    }

    /// The operands after the first.
    pub(super) fn inputs(&self) -> &[Operand] {
        self.operands.get(1..).unwrap_or_default()
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|it| it.is_address())
    }

    /// For `ld.param`: the address.
    pub(super) fn loaded_param(&self) -> Option<&Operand> {
        let is_load = self.opcode == "ld" && self.has(".param");
        self.operands.get(1).filter(|it| is_load && it.is_address())
    }
}

fn type_bytes(modifier: &str) -> Option<u32> {
    match modifier.strip_prefix(".bf").or(modifier
        .strip_prefix('.')?
        .strip_prefix(['u', 's', 'b', 'f']))?
    {
        "8" => Some(1),
        "16" => Some(2),
        "32" | "16x2" => Some(4),
        "64" => Some(8),
        "128" => Some(16),
        _ => None,
    }
}

pub(super) struct Body<'a> {
    pub(super) names: Vec<Name<'a>>,
    pub(super) instructions: Vec<Instruction<'a>>,
}

/// Decodes `function`. `module` has the names that are declared outside functions.
pub(super) fn decode<'a>(function: &Function<'a>, module: &HashMap<&'a str, Name<'a>>) -> Body<'a> {
    let mut decoder = Decoder {
        tokens: function.body.clone(),
        module,
        names: Vec::new(),
        visible: HashMap::new(),
        shadowed: vec![Vec::new()],
    };
    for (index, &(name, is_pointer)) in function.params.iter().enumerate() {
        decoder.declare(name, Name::Param { index, is_pointer });
    }
    for name in &function.results {
        decoder.declare(name, Name::Result);
    }
    let mut instructions = Vec::new();
    while !decoder.shadowed.is_empty() {
        instructions.extend(decoder.statement());
    }
    Body {
        names: decoder.names,
        instructions,
    }
}

struct Decoder<'a, 'b> {
    tokens: Tokens<'a>,
    module: &'b HashMap<&'a str, Name<'a>>,
    names: Vec<Name<'a>>,
    visible: HashMap<&'a str, usize>,
    /// For each open brace, the names that it declares and what they meant before.
    shadowed: Vec<Vec<(&'a str, Option<usize>)>>,
}

impl<'a> Decoder<'a, '_> {
    fn statement(&mut self) -> Option<Instruction<'a>> {
        match self.tokens.next() {
            "" => self.shadowed.clear(),
            "{" => self.shadowed.push(Vec::new()),
            "}" => {
                for (name, hidden) in self.shadowed.pop()?.into_iter().rev() {
                    match hidden {
                        Some(hidden) => self.visible.insert(name, hidden),
                        None => self.visible.remove(name),
                    };
                }
            }
            // Whether an instruction runs is never asked, so its predicate is dropped.
            "@" => _ = (self.tokens.eat("!"), self.tokens.next()),
            ".loc" => self.location(),
            directive if directive.starts_with('.') => self.declaration(directive),
            word if is_name(word) && !self.tokens.eat(":") => return Some(self.instruction(word)),
            _ => {}
        }
        None
    }

    /// `.loc 1 2 3, function_name label + 4, inlined_at 1 2 3`, which has no semicolon.
    fn location(&mut self) {
        loop {
            match self.tokens.peek() {
                "function_name" => _ = (self.tokens.next(), self.tokens.next()),
                "," | "+" | "inlined_at" => _ = self.tokens.next(),
                number if number.starts_with(|c: char| c.is_ascii_digit()) => {
                    _ = self.tokens.next()
                }
                _ => return,
            }
        }
    }

    fn declaration(&mut self, first: &'a str) {
        let (mut space, mut is_initializer) = (first, false);
        loop {
            match self.tokens.next() {
                "" | ";" => return,
                "=" => is_initializer = true,
                next if matches!(space, ".visible" | ".weak") => space = next,
                name if is_name(name) && !is_initializer => match space {
                    ".reg" => self.declare(name, Name::Register),
                    ".param" => self.declare(name, Name::Argument),
                    ".local" | ".shared" => self.declare(name, Name::Private),
                    ".global" | ".const" => self.declare(name, Name::Variable(name)),
                    ".extern" => self.declare(name, Name::DynamicShared),
                    _ => {}
                },
                _ => {}
            }
        }
    }

    fn declare(&mut self, name: &'a str, meaning: Name<'a>) {
        let hidden = self.visible.insert(name, self.names.len());
        self.names.push(meaning);
        if let Some(scope) = self.shadowed.last_mut() {
            scope.push((name, hidden));
        }
    }

    fn instruction(&mut self, opcode: &'a str) -> Instruction<'a> {
        let mut modifiers = Vec::new();
        let mut token = self.tokens.next();
        while token.starts_with('.') {
            if modifiers.len() < MAX_MODIFIERS {
                modifiers.push(token);
            }
            token = self.tokens.next();
        }
        let (mut operands, mut operand) = (Vec::new(), Operand::default());
        let (mut depth, mut is_negative) = (0_usize, false);
        loop {
            match token {
                "" | ";" => break,
                "," if depth == 0 => operands.push(std::mem::take(&mut operand)),
                "," => operand.is_list = true,
                "[" | "{" | "(" => {
                    depth += 1;
                    operand.bracket = operand.bracket.or(token.chars().next());
                }
                "]" | "}" | ")" => depth = depth.saturating_sub(1),
                name if is_name(name) => operand.names.push(self.resolve(name)),
                // A number in a vector or an argument list takes a place there, like a register that is never assigned.
                number
                    if operand.bracket.is_some_and(|it| it != '[')
                        && number.starts_with(|c: char| c.is_ascii_digit()) =>
                {
                    operand.names.push(self.resolve("0"));
                }
                other => {
                    let number = Tokens::integer(other).unwrap_or(0);
                    let signed = if is_negative {
                        number.wrapping_neg()
                    } else {
                        number
                    };
                    operand.number = operand.number.wrapping_add(signed);
                }
            }
            is_negative = token == "-";
            token = self.tokens.next();
        }
        operands.push(operand);
        Instruction {
            opcode,
            modifiers,
            operands,
        }
    }

    /// A name that is not declared is one of a range of registers, such as `%r<9>`, or a label.
    fn resolve(&mut self, name: &'a str) -> usize {
        if let Some(&known) = self.visible.get(name) {
            return known;
        }
        if SPECIAL.contains(&name) {
            let has_suffix = self.tokens.peek().starts_with('.');
            let suffix = if has_suffix { self.tokens.next() } else { "" };
            self.names.push(Name::Special(name, suffix));
        } else {
            self.visible.insert(name, self.names.len());
            let meaning = self.module.get(name).copied();
            self.names.push(meaning.unwrap_or(Name::Register));
        }
        self.names.len() - 1
    }
}
