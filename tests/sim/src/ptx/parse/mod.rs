//! Reads a module: its header, variables and functions.

mod body;
mod declaration;
mod link;
mod scope;
mod tokens;

use super::code::Function;
use super::{Kernel, ParseError, Program};
use scope::{Meaning, Scopes, Symbol};
use tokens::Tokens;

#[derive(Debug)]
struct Parser<'a> {
    tokens: Tokens<'a>,
    scopes: Scopes<'a>,
    program: Program,
    shared: Vec<link::Shared>,
    /// The zeros that initial values have implied so far.
    padding: usize,
}

pub fn module(text: &str) -> Result<Program, ParseError> {
    let mut parser = Parser {
        tokens: Tokens::new(text)?,
        scopes: Scopes::default(),
        program: Program::default(),
        shared: Vec::new(),
        padding: 0,
    };
    parser.header()?;
    while !parser.tokens.peek().is_empty() {
        parser.item()?;
    }
    link::resolve(&mut parser.program, &parser.shared)?;
    Ok(parser.program)
}

impl Parser<'_> {
    fn header(&mut self) -> Result<(), ParseError> {
        let tokens = &mut self.tokens;
        tokens.expect(".version")?;
        self.program.version = tokens.take("a version such as 7.0", |text| {
            let (major, minor) = text.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        })?;
        tokens.expect(".target")?;
        self.program.target = tokens.take("a target such as sm_70", |text| {
            let number = text.strip_prefix("sm_").or(text.strip_prefix("compute_"))?;
            number.trim_end_matches(['a', 'f']).parse().ok()
        })?;
        while tokens.eat(",") {
            tokens.name()?;
        }
        if tokens.eat(".address_size") {
            tokens.expect("64")?;
        }
        Ok(())
    }

    fn item(&mut self) -> Result<(), ParseError> {
        if self.tokens.skip_annotation()? {
            return Ok(());
        }
        let external = self.tokens.eat(".extern");
        if matches!(self.tokens.peek(), ".visible" | ".weak" | ".common") {
            self.tokens.advance();
        }
        if self.tokens.eat(".entry") {
            self.function(true)
        } else if self.tokens.eat(".func") {
            self.function(false)
        } else if self.variables(external)? {
            Ok(())
        } else {
            Err(self.tokens.expected("a function or a variable"))
        }
    }

    fn function(&mut self, is_kernel: bool) -> Result<(), ParseError> {
        let mut function = Function {
            frame_align: 1,
            ..Function::default()
        };
        // Results come before the name but belong to the inner scope, so they are read second.
        let results = self.tokens.position();
        if !is_kernel && self.tokens.eat("(") {
            self.tokens.skip_past(")")?;
        }
        let index = self.function_name()?;
        function.name = self.program.functions[index].name.clone();
        self.scopes.enter();
        let mut kernel = Kernel {
            function: index,
            ..Kernel::default()
        };
        if is_kernel {
            kernel.name.clone_from(&function.name);
            kernel.params = self.params(None)?;
            kernel.param_bytes = kernel
                .params
                .last()
                .map_or(0, |last| last.offset + last.size);
        } else {
            let params = self.tokens.position();
            self.tokens.seek(results);
            function.signature.results = self.params(Some(&mut function))?;
            self.tokens.seek(params);
            function.signature.params = self.params(Some(&mut function))?;
        }
        self.tuning(&mut kernel)?;
        if !self.tokens.eat(";") {
            if !self.program.functions[index].code.is_empty() {
                return Err(self
                    .tokens
                    .error(format!("`{}` is defined twice", function.name)));
            }
            self.body(&mut function, is_kernel)?;
            self.program.functions[index] = function;
            self.program.kernels.extend(is_kernel.then_some(kernel));
        }
        self.scopes.leave();
        Ok(())
    }

    /// Reads a function's name, which may have been declared before, and returns its index.
    fn function_name(&mut self) -> Result<usize, ParseError> {
        let name = self.tokens.name()?;
        if let Some(Meaning::Symbol(Symbol::Function(index))) = self.scopes.find(name) {
            return Ok(index);
        }
        let index = self.program.functions.len();
        self.declare(name, false, Symbol::Function(index))?;
        self.program.functions.push(Function {
            name: name.to_owned(),
            ..Function::default()
        });
        Ok(index)
    }

    /// Reads the directives between a function's parameters and its body.
    fn tuning(&mut self, kernel: &mut Kernel) -> Result<(), ParseError> {
        loop {
            match self.tokens.peek() {
                ".reqntid" => kernel.required_block = Some(self.dimensions()?),
                ".blocksareclusters" => {
                    self.tokens.advance();
                    kernel.grid_counts_clusters = true;
                }
                ".maxntid" => {
                    let threads = self.dimensions()?.into_iter().fold(1, u32::saturating_mul);
                    kernel.max_threads = Some(threads);
                }
                ".reqnctapercluster" => kernel.cluster = Some(self.dimensions()?),
                ".minnctapersm" | ".maxnctapersm" | ".maxnreg" | ".maxclusterrank" => {
                    self.dimensions()?;
                }
                ".explicitcluster" | ".noreturn" => {
                    self.tokens.advance();
                }
                _ if self.tokens.skip_annotation()? => {}
                _ => return Ok(()),
            }
        }
    }

    /// Reads a directive with one to three numbers.
    fn dimensions(&mut self) -> Result<[u32; 3], ParseError> {
        self.tokens.advance();
        let mut dimensions = [self.tokens.count()?, 1, 1];
        for dimension in &mut dimensions[1..] {
            if self.tokens.eat(",") {
                *dimension = self.tokens.count()?;
            }
        }
        Ok(dimensions)
    }
}
