//! The attributes of `cuda-harness`. They leave the function as it is, and register it.

use proc_macro::{Delimiter, Group, Punct, Spacing, TokenStream, TokenTree};

/// Registers a test. Each argument is a method of `cuda_harness::Test`.
#[proc_macro_attribute]
pub fn cuda_test(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(p) if *p == ',');
    let mut calls = TokenStream::new();
    for call in arguments.split(is_comma).filter(|call| !call.is_empty()) {
        calls.extend([TokenTree::from(Punct::new('.', Spacing::Alone))]);
        calls.extend(call.iter().cloned());
        if call.len() == 1 {
            calls.extend([parenthesised(TokenStream::new())]);
        }
    }
    register("Test", calls, function)
}

/// Registers a function that `cuda_harness::child` can run as the whole of another process.
#[proc_macro_attribute]
pub fn entry(_: TokenStream, function: TokenStream) -> TokenStream {
    register("Entry", TokenStream::new(), function)
}

fn register(kind: &str, calls: TokenStream, mut function: TokenStream) -> TokenStream {
    let mut tokens = function.clone().into_iter().map(|token| token.to_string());
    let Some(name) = tokens
        .find(|token| token == "fn")
        .and_then(|_| tokens.next())
    else {
        return code("compile_error!(\"this attribute belongs on a function\");");
    };
    let mut value = code(&format!(
        "::cuda_harness::{kind}::new(concat!(module_path!(), \"::{name}\"), \
         || ::cuda_harness::Outcome::into_result({name}()))"
    ));
    value.extend(calls);
    function.extend(code("::cuda_harness::submit!"));
    function.extend([parenthesised(value), Punct::new(';', Spacing::Alone).into()]);
    function
}

fn code(text: &str) -> TokenStream {
    text.parse().expect("the templates are valid Rust")
}

fn parenthesised(inner: TokenStream) -> TokenTree {
    Group::new(Delimiter::Parenthesis, inner).into()
}
