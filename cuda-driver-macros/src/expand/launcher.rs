//! Writes the method that launches one kernel.
//!
//! The body is a straight list of calls on a `Call`, which remembers the first error. With no
//! early return, hundreds of launchers compile quickly.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::arguments::{condition, input, length, named, slice};
use super::head::method_head;
use crate::syntax::{Callee, Expression, Form, Launch, Operand, Param, Passing, Scalar, local};

pub(super) fn expand((index, kernel): (usize, &Callee), is_checked: bool) -> TokenStream {
    let Callee {
        item,
        params,
        launch,
        requires,
        ..
    } = kernel;
    let (name, safe) = (&item.name, item.safe);
    let (call, stream, config) = (local("call"), local("stream"), local("config"));
    let head = method_head(
        item,
        &format!(" Launches `{name}`."),
        " With these arguments and this geometry the kernel stays in bounds, has no data race, \
         and writes only to what it is given as mutable. Memory behind a raw pointer is ordered \
         and kept alive by the caller.",
    );

    let config_input =
        (!launch.is_complete()).then(|| quote!(#config: ::cuda_driver::LaunchConfig,));
    let inputs = params
        .iter()
        .filter(|param| param.is_input())
        .map(|param| input(param, None));
    let slices = params.iter().filter_map(slice);
    let lengths = params.iter().filter_map(length);
    let geometry = geometry(launch);
    let index_checks = index_checks(kernel);
    let conditions = requires.iter().map(condition);
    let submit = submit(kernel, is_checked);

    quote! {
        #head #name(
            &self,
            #stream: &::cuda_driver::Stream,
            #config_input
            #(#inputs),*
        ) -> ::cuda_driver::Result<()> {
            // On a `&mut`, the methods of `Call` are found before those of any trait in scope.
            let #call = &mut __cuda::Bound::call(&self.0, #index, #safe);
            #(#slices)*
            #(#lengths)*
            #geometry
            #index_checks
            #(#conditions)*
            #submit
        }
    }
}

fn geometry(launch: &Launch) -> TokenStream {
    let (call, config, declared) = (local("call"), local("config"), local("declared"));
    let size = |Expression { text, code, .. }: &Expression| quote!(#call.size(#text, #code));
    let dim = |axes: &Vec<Expression>| {
        let axes = (0..3).map(|axis| axes.get(axis).map_or(quote!(1), size));
        quote!([#(#axes),*])
    };

    let mut built = match (&launch.threads, &launch.grid) {
        (Some(threads), _) => method("threads", &dim(threads)),
        (_, Some(grid)) => method("grid", &dim(grid)),
        _ => quote!(grid(0)),
    };
    let options = [
        launch
            .block
            .as_ref()
            .map(|block| method("block", &dim(block))),
        launch
            .cluster
            .as_ref()
            .map(|cluster| method("cluster", &dim(cluster))),
        launch
            .shared_bytes
            .as_ref()
            .map(|bytes| method("shared_bytes", &size(bytes))),
        launch.cooperative.then(|| quote!(cooperative())),
        (launch.programmatic.as_ref()).map(|condition| method("programmatic_if", condition)),
        launch.wide_index.then(|| quote!(wide_index())),
    ];
    built.extend(options.iter().flatten().map(|option| quote!(.#option)));

    let apply = if launch.is_complete() {
        quote!(#call.configure(&#declared);)
    } else {
        quote!(#call.configure_within(#config, &#declared);)
    };
    quote!(let #declared = ::cuda_driver::LaunchConfig::#built; #apply)
}

fn method(name: &str, argument: &TokenStream) -> TokenStream {
    let name = local(name);
    quote!(#name(#argument))
}

/// Checks that no thread's index overflows the integer that the kernel compares it with.
///
/// That is a parameter which `threads` mentions for the axis, or else a `#[len]` parameter.
fn index_checks(Callee { params, launch, .. }: &Callee) -> TokenStream {
    let call = local("call");
    let lengths = params.iter().filter(|param| !param.len_of.is_empty());
    let lengths: Vec<_> = lengths
        .map(|Param { name, .. }| Operand {
            text: name.unraw().to_string(),
            code: quote!(#name),
            is_argument: true,
        })
        .collect();

    let axis_count = launch
        .threads
        .as_ref()
        .or(launch.grid.as_ref())
        .map_or(3, Vec::len);
    let checks = (0..axis_count).filter_map(|axis| {
        let threads = launch.threads.as_ref().map(|threads| &threads[axis]);
        let operands = threads.iter().flat_map(|threads| &threads.operands);
        let mut bounds: Vec<_> = operands.filter(|operand| operand.is_argument).collect();
        let exact = matches!((threads, &bounds[..]), (Some(all), [only]) if all.text == only.text);
        if bounds.is_empty() {
            bounds.extend(&lengths);
        }
        let limits = named(
            bounds.iter().copied(),
            |code| quote!(__cuda::Integer::limit(#code)),
        );
        (!bounds.is_empty()).then(|| quote!(#call.check_index(#axis, #exact, &#limits);))
    });
    checks.collect()
}

fn is_number(
    Param {
        ty,
        passing,
        len_of,
        ..
    }: &Param,
) -> bool {
    matches!(passing, Passing::Value) && (!len_of.is_empty() || Scalar::of(ty).is_some())
}

fn is_slice(param: &Param) -> bool {
    matches!(param.passing, Passing::Slice { .. }) && param.form == Form::Pointer
}

/// Passes the arguments and launches. Numbers and slices alone go in one flat buffer.
fn submit(kernel @ Callee { params, .. }: &Callee, is_checked: bool) -> TokenStream {
    let (call, stream, packer) = (local("call"), local("stream"), local("packer"));
    // Laying the arguments out ourselves needs their alignment, which only an image at hand tells.
    let is_word = |param: &Param| {
        is_slice(param)
            || is_number(param) && Scalar::of(&param.ty).is_some_and(|(_, size)| size <= 8)
    };
    if is_checked && !params.is_empty() && params.iter().all(is_word) {
        let slices = params
            .iter()
            .filter(|param| is_slice(param))
            .map(|param| &param.name);
        let puts = params
            .iter()
            .map(|param @ Param { name, .. }| match is_slice(param) {
                true => quote!(#packer.put_address(#name);),
                false => quote!(#packer.put(#name);),
            });
        let words = params.len();
        return quote! {
            let #packer = &mut [0; #words];
            let #packer = &mut __cuda::Flat::new(#packer);
            #(#puts)*
            // SAFETY: the arguments are the declared ones, and the declaration or the caller
            // vouches for the kernel.
            unsafe { #call.launch(#stream, &mut [#(__cuda::Call::operand(#slices),)* __cuda::Call::ROOM_FOR_CODE], #packer) }
        };
    }
    let arguments = (params.iter().enumerate()).map(|(index, param @ Param { name, ty, .. })| {
        match param.form {
            Form::WithLength => quote!(#packer.slice_and_length(#name);),
            Form::Table => {
                let (label, alignment) = (name.unraw().to_string(), kernel.alignment_of(index));
                quote!(#call.check_rows(#label, #name, #alignment); #packer.rows(#name);)
            }
            _ if is_slice(param) => quote!(#packer.slice(#name);),
            _ if is_number(param) => quote!(#packer.value(#name);),
            _ => quote!(#packer.field(&#name, __cuda::Probe::<#ty>::ROUTE);),
        }
    });
    quote! {
        let #packer = &mut <__cuda::Packer<'_> as ::core::default::Default>::default();
        #(#arguments)*
        // SAFETY: as above.
        unsafe { #call.launch_packed(#stream, #packer) }
    }
}
