//! A function's body: labels, nested braces and instructions.

use std::collections::HashMap;

use super::Parser;
use super::scope::{MAX_NESTING, Meaning, Scopes, Symbol};
use super::tokens::Tokens;
use crate::ptx::code::{FIRST_PARAM, Function, Instruction, Op, Operand, SINK};
use crate::ptx::decode::{self, Argument, Refusal};
use crate::ptx::{ParseError, special};

/// Labels may be used before they are defined, so branches are resolved at the function's end.
#[derive(Debug, Default)]
struct Labels<'a> {
    /// For each pair of braces, the pair around it.
    parents: Vec<Option<usize>>,
    defined: HashMap<(usize, &'a str), usize>,
    /// Each branch's index, braces and label.
    branches: Vec<(usize, usize, &'a str)>,
}

impl Labels<'_> {
    fn resolve(&self, code: &mut [Instruction]) -> Result<(), ParseError> {
        for &(index, braces, label) in &self.branches {
            let mut outward = std::iter::successors(Some(braces), |&inner| self.parents[inner]);
            let Some(&target) = outward.find_map(|at| self.defined.get(&(at, label))) else {
                return Err(ParseError::new(
                    code[index].line,
                    format!("unknown label `{label}`"),
                ));
            };
            code[index].op = Op::Branch(target);
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    pub(super) fn body(
        &mut self,
        function: &mut Function,
        is_kernel: bool,
    ) -> Result<(), ParseError> {
        self.tokens.expect("{")?;
        let mut labels = Labels {
            parents: vec![None],
            ..Labels::default()
        };
        let mut open = vec![0];
        self.scopes.enter();
        while let Some(&braces) = open.last() {
            let line = self.tokens.line();
            if self.tokens.eat("{") {
                if open.len() == MAX_NESTING {
                    let why = format!("braces nest more than {MAX_NESTING} deep");
                    return Err(ParseError::new(line, why));
                }
                open.push(labels.parents.len());
                labels.parents.push(Some(braces));
                self.scopes.enter();
            } else if self.tokens.eat("}") {
                open.pop();
                self.scopes.leave();
            } else if !self.directive(function)? {
                let guard = self.guard()?;
                if !self.tokens.at_name() {
                    return Err(self.tokens.expected("an instruction or `}`"));
                }
                let (word, index) = (self.tokens.advance(), function.code.len());
                if guard.is_none() && self.tokens.eat(":") {
                    if labels.defined.insert((braces, word), index).is_some() {
                        return Err(ParseError::new(line, format!("`{word}` is defined twice")));
                    }
                    continue;
                }
                let instruction = if matches!(word, "bra" | "bra.uni") {
                    labels.branches.push((index, braces, self.tokens.name()?));
                    self.tokens.expect(";")?;
                    Instruction::new(Op::Nothing, line)
                } else {
                    self.instruction(word, line, is_kernel)?
                };
                note_uses(function, &instruction);
                function.code.push(Instruction {
                    guard,
                    ..instruction
                });
            }
        }
        function
            .code
            .push(Instruction::new(Op::Return, self.tokens.line()));
        function.registers = self.scopes.take_registers();
        labels.resolve(&mut function.code)
    }

    /// Reads a statement that makes no code, if one is next.
    fn directive(&mut self, function: &mut Function) -> Result<bool, ParseError> {
        let external = self.tokens.eat(".extern");
        Ok(self.variables(external)?
            || self.locals(function)?
            || self.tokens.skip_annotation()?
            || self.tokens.eat(";"))
    }

    fn guard(&mut self) -> Result<Option<Operand>, ParseError> {
        if !self.tokens.eat("@") {
            return Ok(None);
        }
        match scalar(&mut self.tokens, &mut self.scopes)? {
            Argument::Value(guard @ (Operand::Register(_) | Operand::Not(_))) => Ok(Some(guard)),
            _ => Err(self
                .tokens
                .error("`@` must be followed by a declared predicate")),
        }
    }

    fn instruction(
        &mut self,
        word: &str,
        line: usize,
        is_kernel: bool,
    ) -> Result<Instruction, ParseError> {
        let decoded = match decode::lookup(word) {
            Ok(decoder) => {
                let scopes = &mut self.scopes;
                let arguments = self.tokens.list(";", |tokens| argument(tokens, scopes))?;
                decode::instruction(decoder, word, &arguments, line, is_kernel)
            }
            Err(refusal @ Refusal::Unsupported(_)) => {
                self.tokens.skip_past(";").map(|()| Err(refusal))?
            }
            Err(refusal) => Err(refusal),
        };
        decoded.or_else(|refusal| match refusal {
            Refusal::Invalid(why) => Err(ParseError::new(line, format!("`{word:.80}` {why}"))),
            Refusal::Unsupported(why) => {
                let what = format!("`{word}` on line {line}: {why} is not implemented");
                Ok(Instruction::new(Op::Unsupported(what.into()), line))
            }
        })
    }
}

fn note_uses(function: &mut Function, instruction: &Instruction) {
    if let Op::Call(callee, _) = instruction.op {
        function.callees.push(callee);
    }
    for input in instruction.inputs {
        if let Operand::Shared(id, _) = input {
            function.shared.push(id);
        }
    }
}

fn argument<'a>(
    tokens: &mut Tokens<'a>,
    scopes: &mut Scopes<'a>,
) -> Result<Argument<'a>, ParseError> {
    let mut item = |tokens: &mut Tokens<'a>| scalar(tokens, scopes);
    if tokens.eat("{") {
        return tokens.list("}", item).map(Argument::List);
    }
    if tokens.eat("(") {
        return tokens.list(")", item).map(Argument::List);
    }
    if tokens.eat("[") {
        let mut address = Argument::Address(Box::new(item(tokens)?), tokens.offset()?);
        if tokens.eat(",") {
            tokens.expect("{")?;
            address = Argument::Tensor(Box::new(address), tokens.list("}", item)?);
        }
        return tokens.expect("]").map(|()| address);
    }
    let first = item(tokens)?;
    Ok(if tokens.eat("|") {
        Argument::List(vec![first, item(tokens)?])
    } else {
        first
    })
}

fn scalar<'a>(
    tokens: &mut Tokens<'a>,
    scopes: &mut Scopes<'a>,
) -> Result<Argument<'a>, ParseError> {
    let negated = tokens.eat("!");
    if !negated && !tokens.at_name() {
        return tokens.literal().map(Argument::Literal);
    }
    let name = tokens.name()?;
    let meaning = match name.split_once('.') {
        Some((vector, _)) => scopes
            .find(vector)
            .filter(|found| matches!(found, Meaning::Symbol(Symbol::Unsupported(_)))),
        None => scopes.find(name),
    };
    let symbol = match meaning {
        Some(Meaning::Register(slot)) if negated => return Ok(Argument::Value(Operand::Not(slot))),
        _ if negated => return Err(tokens.error(format!("`{name}` is not a declared predicate"))),
        Some(Meaning::Register(slot)) => return Ok(Argument::Value(Operand::Register(slot))),
        Some(Meaning::Symbol(symbol)) => symbol,
        None if name == "_" => return Ok(Argument::Value(Operand::Register(SINK))),
        None => {
            let special = special::named(name).map(|(read, axis)| Operand::Special(read, axis));
            return Ok(special.map_or(Argument::Unknown(name), Argument::Value));
        }
    };
    let offset = tokens.offset()?;
    Ok(match symbol {
        Symbol::Variable(index) => Argument::Value(Operand::Variable(index, offset)),
        Symbol::Shared(id) => Argument::Value(Operand::Shared(id, offset)),
        Symbol::KernelParam(param) => Argument::Value(Operand::Constant(
            offset.wrapping_add((FIRST_PARAM + param.offset) as u64),
        )),
        Symbol::Frame(place) => Argument::Frame(place, offset),
        Symbol::Function(index) => Argument::Function(index),
        Symbol::Unsupported(what) => Argument::Unsupported(what),
        Symbol::Registers(_) => Argument::Unknown(name),
    })
}
