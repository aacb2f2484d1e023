//! Translates the expressions of `#[launch]`, `#[requires]` and `#[value]` into checked, wide arithmetic.

use proc_macro2::{Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprMethodCall, Ident, Lit, UnOp};

use crate::errors::bail;
use crate::syntax::{Expression, Operand, Param, Passing, Role, Scalar, local, spelling};

/// How deep an expression may nest.
const MAX_DEPTH: usize = 64;

/// The names that an expression can use.
pub(super) struct Scope<'a> {
    params: &'a [Param],
    /// Whether `grid`, `block` and `shared_bytes` are known yet. `None` for a function, where they mean nothing.
    has_geometry: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Number,
    Truth,
}

/// The text and the code of part of an expression.
type Part = (String, TokenStream);

/// An expression that is just this number.
pub(crate) fn constant(value: u32) -> Expression {
    Expression {
        text: value.to_string(),
        code: quote!(__cuda::Wide::of(#value)),
        operands: Vec::new(),
    }
}

impl<'a> Scope<'a> {
    pub(super) fn before_geometry(params: &'a [Param]) -> Self {
        Self {
            params,
            has_geometry: Some(false),
        }
    }

    pub(super) fn after_geometry(params: &'a [Param]) -> Self {
        Self {
            params,
            has_geometry: Some(true),
        }
    }

    pub(super) fn without_geometry(params: &'a [Param]) -> Self {
        Self {
            params,
            has_geometry: None,
        }
    }

    pub(super) fn number(&self, expr: &Expr) -> syn::Result<Expression> {
        self.expression(expr, Sort::Number)
    }

    pub(super) fn condition(&self, expr: &Expr) -> syn::Result<Expression> {
        self.expression(expr, Sort::Truth)
    }

    /// The `#[value]` of `param`, which takes a condition as 0 or 1.
    pub(super) fn value(&self, expr: &Expr, param: &Param) -> syn::Result<Expression> {
        let is_float = matches!(Scalar::of(&param.ty), Some((Scalar::Float, _)));
        if is_float || !matches!(param.passing, Passing::Value) {
            bail!(
                expr,
                "only an integer or a `bool` can be computed from other parameters"
            );
        }
        (self.number(expr)).or_else(|error| self.condition(expr).map_err(|_| error))
    }

    /// Whether `tokens` name a parameter.
    pub(super) fn is_used_in(&self, tokens: TokenStream) -> bool {
        let tokens = Vec::from_iter(tokens);
        tokens.iter().enumerate().any(|(at, token)| {
            let is_label =
                matches!(tokens.get(at + 1), Some(TokenTree::Punct(it)) if it.as_char() == ':');
            let is_member =
                matches!(&tokens[..at], [.., TokenTree::Punct(it)] if it.as_char() == '.');
            match token {
                TokenTree::Ident(name) => !is_label && !is_member && self.param(name).is_some(),
                TokenTree::Group(group) => self.is_used_in(group.stream()),
                _ => false,
            }
        })
    }

    /// A slice parameter, or a field of a struct parameter, as a `Slice`.
    pub(super) fn buffer(&self, expr: &Expr) -> syn::Result<Operand> {
        self.check_indices(expr)?;
        let text = spelling(expr);
        let param = root(expr).and_then(|name| self.param(name));
        let code = match (param.map(|param| &param.passing), is_field(expr)) {
            (Some(Passing::Slice { .. }), false) => expr.to_token_stream(),
            (Some(Passing::Value | Passing::Pointer { .. }), true) => {
                quote_spanned!(expr.span()=> __cuda::Slice::of(&#expr))
            }
            _ => {
                let is_function = self.params.iter().any(|it| it.role != Role::Kernel);
                let noun = if is_function { "function" } else { "kernel" };
                bail!(expr, "`{text}` is not one of this {noun}'s slices")
            }
        };
        Ok(Operand {
            text,
            code,
            is_argument: false,
        })
    }

    /// An index that a launch chooses could be out of bounds, and rustc checks one that is constant.
    fn check_indices(&self, expr: &Expr) -> syn::Result<()> {
        match expr {
            Expr::Group(group) => self.check_indices(&group.expr),
            Expr::Field(field) => self.check_indices(&field.base),
            Expr::Index(index) if self.is_constant(&index.index) => self.check_indices(&index.expr),
            Expr::Index(index) => bail!(&index.index, "an index here is a number or a constant"),
            _ => Ok(()),
        }
    }

    fn is_constant(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Group(group) => self.is_constant(&group.expr),
            Expr::Binary(it) => self.is_constant(&it.left) && self.is_constant(&it.right),
            Expr::Path(_) => root(expr).and_then(|name| self.param(name)).is_none(),
            other => matches!(other, Expr::Lit(_)),
        }
    }

    fn param(&self, name: &Ident) -> Option<&Param> {
        self.params.iter().find(|param| param.name == *name)
    }

    fn expression(&self, expr: &Expr, sort: Sort) -> syn::Result<Expression> {
        let mut walk = Walk {
            scope: self,
            operands: Vec::new(),
            depth: 0,
        };
        let (text, code) = walk.part(expr, sort)?;
        Ok(Expression {
            text,
            code,
            operands: walk.operands,
        })
    }
}

struct Walk<'a> {
    scope: &'a Scope<'a>,
    operands: Vec<Operand>,
    depth: usize,
}

impl Walk<'_> {
    fn part(&mut self, expr: &Expr, wanted: Sort) -> syn::Result<Part> {
        if self.depth == MAX_DEPTH {
            bail!(
                expr,
                "this expression nests deeper than the limit of {MAX_DEPTH}"
            );
        }
        self.depth += 1;
        let (part, sort) = self.any_part(expr, wanted)?;
        self.depth -= 1;
        match (sort, wanted) {
            (Sort::Number, Sort::Truth) => {
                bail!(expr, "expected a condition, such as `x.len() >= n`")
            }
            (Sort::Truth, Sort::Number) => bail!(expr, "expected a number, not a condition"),
            _ => Ok(part),
        }
    }

    fn any_part(&mut self, expr: &Expr, wanted: Sort) -> syn::Result<(Part, Sort)> {
        Ok(match expr {
            Expr::Group(group) => (self.part(&group.expr, wanted)?, wanted),
            Expr::Paren(paren) => {
                let (text, code) = self.part(&paren.expr, wanted)?;
                ((format!("({text})"), code), wanted)
            }
            Expr::Lit(literal) => {
                let Lit::Int(integer) = &literal.lit else {
                    bail!(literal, "expected an integer")
                };
                let value = Literal::i128_suffixed(integer.base10_parse()?);
                (
                    (integer.to_string(), quote!(__cuda::Wide::of(#value))),
                    Sort::Number,
                )
            }
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                let (sort, method) = match unary.op {
                    UnOp::Not(_) => (Sort::Truth, quote!(equals)),
                    _ => (Sort::Number, quote!(minus)),
                };
                let (text, code) = self.part(&unary.expr, sort)?;
                (
                    (
                        spelling(unary.op) + &text,
                        quote!(__cuda::Wide::of(0).#method(#code)),
                    ),
                    sort,
                )
            }
            Expr::Binary(binary) => {
                let (method, takes, gives) = operator(binary.op)?;
                let method = Ident::new(method, Span::call_site());
                let (left_text, left) = self.part(&binary.left, takes)?;
                let (right_text, right) = self.part(&binary.right, takes)?;
                let text = format!("{left_text} {} {right_text}", spelling(binary.op));
                ((text, quote!(#left.#method(#right))), gives)
            }
            Expr::MethodCall(call) => self.method(call)?,
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => (self.name(expr, wanted)?, wanted),
            // A constant such as `size_of::<f32>()`. Any other call could answer the check and
            // the launch differently.
            Expr::Call(call) if call.args.is_empty() => (
                self.operand(
                    spelling(call),
                    quote_spanned!(call.span()=> const { #call }),
                    false,
                ),
                wanted,
            ),
            Expr::Cast(cast) => {
                bail!(
                    cast,
                    "remove this cast: the arithmetic here is exact for any integer types"
                )
            }
            other => bail!(
                other,
                "only parameters, constants, `len()`, arithmetic and comparisons can be used here"
            ),
        })
    }

    fn method(&mut self, call: &ExprMethodCall) -> syn::Result<(Part, Sort)> {
        let method = &call.method;
        let name = method.to_string();
        match (name.as_str(), call.args.len()) {
            ("len" | "min_len" | "is_empty" | "is_some" | "is_none", 0) => {
                let Operand { text, code, .. } = self.scope.buffer(&call.receiver)?;
                let part = self.operand(format!("{text}.{name}()"), quote!(#code.#method()), false);
                Ok((
                    part,
                    if name.ends_with("len") {
                        Sort::Number
                    } else {
                        Sort::Truth
                    },
                ))
            }
            ("is_power_of_two", 0) => {
                let (text, code) = self.part(&call.receiver, Sort::Number)?;
                Ok((
                    (format!("{text}.{name}()"), quote!(#code.#method())),
                    Sort::Truth,
                ))
            }
            ("min" | "max" | "div_ceil" | "next_multiple_of", 1) => {
                let (left_text, left) = self.part(&call.receiver, Sort::Number)?;
                let (right_text, right) = self.part(&call.args[0], Sort::Number)?;
                let text = format!("{left_text}.{name}({right_text})");
                Ok(((text, quote!(#left.#method(#right))), Sort::Number))
            }
            _ => bail!(
                method,
                "slices have `len()`, `is_empty()`, `is_some()` and `is_none()` here, tables `min_len()` too, and numbers \
                 `min(n)`, `max(n)`, `div_ceil(n)`, `next_multiple_of(n)` and `is_power_of_two()`"
            ),
        }
    }

    /// A parameter, a field or element of one, part of the geometry, or else a constant.
    fn name(&mut self, expr: &Expr, wanted: Sort) -> syn::Result<Part> {
        self.scope.check_indices(expr)?;
        let text = spelling(expr);
        let param = root(expr).and_then(|name| self.scope.param(name));
        if let Some(param) = param {
            let is_behind_reference =
                matches!(param.role, Role::Reference { nullable: false }) && is_field(expr);
            if !matches!(param.passing, Passing::Value) && !is_behind_reference {
                bail!(
                    expr,
                    "`{text}` is not a number; a slice has `{}.len()`",
                    param.name
                );
            }
        } else if let Some((code, is_known)) = geometry(&text).zip(self.scope.has_geometry) {
            if !is_known {
                bail!(
                    expr,
                    "`{text}` is known only in `#[requires]`; use a constant here"
                );
            }
            return Ok(self.operand(text, code, false));
        }
        // Giving it the type `bool` refuses `#[requires(n)]`.
        let code = match wanted {
            Sort::Truth => quote_spanned!(expr.span()=> ::core::convert::identity::<bool>(#expr)),
            Sort::Number => expr.to_token_stream(),
        };
        Ok(self.operand(text, code, param.is_some() && wanted == Sort::Number))
    }

    fn operand(&mut self, text: String, code: TokenStream, is_argument: bool) -> Part {
        let part = (text.clone(), quote!(__cuda::Wide::of(#code)));
        if self.operands.iter().all(|known| known.text != text) {
            self.operands.push(Operand {
                text,
                code,
                is_argument,
            });
        }
        part
    }
}

fn geometry(text: &str) -> Option<TokenStream> {
    let call = local("call");
    if text == "shared_bytes" {
        return Some(quote!(__cuda::Call::shared_bytes(#call)));
    }
    let (name, axis) = text.split_once('.')?;
    let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
    match name {
        "grid" => Some(quote!(__cuda::Call::grid(#call)[#axis])),
        "block" => Some(quote!(__cuda::Call::block(#call)[#axis])),
        _ => None,
    }
}

/// The `a` of `a` or `a.b[0].c`.
fn root(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) => root(&index.expr),
        Expr::Group(group) => root(&group.expr),
        _ => None,
    }
}

fn is_field(expr: &Expr) -> bool {
    match expr {
        Expr::Group(group) => is_field(&group.expr),
        other => matches!(other, Expr::Field(_) | Expr::Index(_)),
    }
}

/// The method of `Wide`, the sort of its operands and the sort of its result.
fn operator(op: BinOp) -> syn::Result<(&'static str, Sort, Sort)> {
    use Sort::{Number, Truth};
    Ok(match op {
        BinOp::Add(_) => ("plus", Number, Number),
        BinOp::Sub(_) => ("minus", Number, Number),
        BinOp::Mul(_) => ("times", Number, Number),
        BinOp::Div(_) => ("over", Number, Number),
        BinOp::Rem(_) => ("modulo", Number, Number),
        BinOp::Shl(_) => ("shifted_left", Number, Number),
        BinOp::Shr(_) => ("shifted_right", Number, Number),
        BinOp::Eq(_) => ("equals", Number, Truth),
        BinOp::Ne(_) => ("differs", Number, Truth),
        BinOp::Lt(_) => ("below", Number, Truth),
        BinOp::Le(_) => ("at_most", Number, Truth),
        BinOp::Gt(_) => ("above", Number, Truth),
        BinOp::Ge(_) => ("at_least", Number, Truth),
        BinOp::And(_) => ("and", Truth, Truth),
        BinOp::Or(_) => ("or", Truth, Truth),
        _ => bail!(op, "`{}` cannot be used here", spelling(op)),
    })
}
