//! Parses `#[launch(...)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Expr, Token};

use super::expression::Scope;
use crate::errors::bail;
use crate::syntax::{Expression, Launch, Param};

pub(super) fn parse(attr: &Attribute, params: &[Param]) -> syn::Result<Launch> {
    let scope = Scope::before_geometry(params);
    let mut launch = Launch {
        tokens: attr.to_token_stream(),
        ..Launch::default()
    };
    attr.parse_nested_meta(|meta| {
        let repeated = match meta.path.require_ident()?.to_string().as_str() {
            "threads" => launch.threads.replace(axes(&meta, &scope)?).is_some(),
            "grid" => launch.grid.replace(axes(&meta, &scope)?).is_some(),
            "block" => launch.block.replace(axes(&meta, &scope)?).is_some(),
            "cluster" => launch.cluster.replace(axes(&meta, &scope)?).is_some(),
            "shared_bytes" => {
                let bytes = scope.number(&meta.value()?.parse()?)?;
                launch.shared_bytes.replace(bytes).is_some()
            }
            "cooperative" => std::mem::replace(&mut launch.cooperative, true),
            "programmatic" => launch
                .programmatic
                .replace(switch(&meta, &scope)?)
                .is_some(),
            "wide_index" => std::mem::replace(&mut launch.wide_index, true),
            key => bail!(
                &meta.path,
                "unknown key `{key}`; expected `threads`, `grid`, `block`, `cluster`, \
                 `shared_bytes`, `cooperative`, `programmatic` or `wide_index`"
            ),
        };
        if repeated {
            bail!(&meta.path, "this key is given twice");
        }
        Ok(())
    })?;

    if launch.threads.is_some() && launch.grid.is_some() {
        bail!(
            attr,
            "`threads` and `grid` both set the size of the grid; keep one"
        );
    }
    Ok(launch)
}

/// A key alone is true. A condition that uses no parameter can be any expression, since it is evaluated once.
fn switch(meta: &ParseNestedMeta<'_>, scope: &Scope<'_>) -> syn::Result<TokenStream> {
    if !meta.input.peek(Token![=]) {
        return Ok(quote!(true));
    }
    let condition: Expr = meta.value()?.parse()?;
    if !scope.is_used_in(condition.to_token_stream()) {
        return Ok(condition.into_token_stream());
    }
    let code = scope.condition(&condition)?.code;
    Ok(quote!(#code.holds()))
}

fn axes(meta: &ParseNestedMeta<'_>, scope: &Scope<'_>) -> syn::Result<Vec<Expression>> {
    match meta.value()?.parse()? {
        Expr::Tuple(tuple) if (1..=3).contains(&tuple.elems.len()) => {
            tuple.elems.iter().map(|axis| scope.number(axis)).collect()
        }
        Expr::Tuple(tuple) => bail!(tuple, "a launch has one to three dimensions"),
        single => Ok(vec![scope.number(&single)?]),
    }
}
