//! Writes the method that calls one C function.
//!
//! Each argument is first turned into what C takes. The function's type is then inferred from those.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Lifetime, Type};

use super::arguments::{any_element, condition, input, length, slice, value};
use super::head::method_head;
use crate::syntax::{
    Callee, Form, Function, Library, Param, Passing, Role, Scalar, element_layout, is_void, local,
};

const DUTY: &str = " With these arguments the function and its work stay in bounds, have no data race, and write only to what \
                    they are given as mutable. Memory behind a raw pointer is ordered and kept alive by the caller.";

pub(super) fn expand(
    index: usize,
    callee: &Callee,
    function: &Function,
    library: &Library,
) -> TokenStream {
    let Callee {
        item,
        params,
        requires,
        ..
    } = callee;
    let [call, stream, group, outcome] = ["call", "stream", "group", "outcome"].map(local);
    let (name, label, symbol) = (&item.name, item.name.unraw().to_string(), &item.symbol);
    let head = method_head(item, &format!(" Calls `{symbol}`."), DUTY);

    let lifetime = function
        .is_grouped
        .then(|| Lifetime::new("'group", name.span()));
    let lifetime_parameter = lifetime.iter();
    let elements = params.iter().filter_map(any_element);
    let group_input = lifetime
        .as_ref()
        .map(|it| quote!(#group: &mut ::cuda_driver::Group<#it>,));
    let stream_input = callee
        .queues_work()
        .then(|| quote!(#stream: &::cuda_driver::Stream,));
    let inputs = params.iter().filter(|it| it.is_input());
    let inputs = inputs.map(|param| input(param, lifetime.as_ref()));
    let status = function.output.as_ref().filter(|ty| library.is_status(ty));
    let result = match (&function.output, status) {
        (Some(ty), None) if !function.is_grouped => ty.to_token_stream(),
        _ => quote!(()),
    };

    let address = match library.names[..] {
        [] => quote!({
            #[allow(clashing_extern_declarations)]
            unsafe extern "C" {
                #[link_name = #symbol]
                fn linked();
            }
            ::core::result::Result::Ok(linked as *const ::core::ffi::c_void)
        }),
        _ => quote!(__cuda::Functions::address(&self.0, #index, #symbol)),
    };
    let takes_stream = params.iter().any(|it| it.role == Role::Stream);
    let slices = params.iter().filter_map(slice);
    let lengths = params.iter().filter_map(length);
    let values = params
        .iter()
        .filter_map(|param| value(param, function.is_grouped));
    let conditions = requires.iter().map(condition);
    // Handles come last, so that none is told of the stream for a call that is refused.
    let (handles, others): (Vec<_>, Vec<_>) =
        (params.iter().enumerate()).partition(|(_, it)| matches!(it.role, Role::Handle { .. }));
    let lowered = (others.into_iter().chain(handles))
        .map(|(index, param)| lower(callee, function, index, param));
    let moved = (callee.queues_work() && !function.is_grouped).then(|| moved(params));
    let invoke = invoke(callee, function, status.is_some().then_some(library));

    quote! {
        #head #name<#(#lifetime_parameter,)* #(#elements: ::cuda_driver::bytemuck::Pod),*>(
            &#lifetime self,
            #group_input
            #stream_input
            #(#inputs),*
        ) -> ::cuda_driver::Result<#result> {
            #(#slices)*
            let #call = &mut __cuda::Invocation::new(
                &self.0,
                &__cuda::DeclaredFunction { name: #label },
                #address,
                #takes_stream,
            );
            #(#lengths)*
            #(#values)*
            #(#conditions)*
            #(#lowered)*
            #moved
            let #outcome = #invoke;
            #call.named(#outcome)
        }
    }
}

/// Declares an argument, and replaces it by what C takes.
fn lower(callee: &Callee, function: &Function, index: usize, param: &Param) -> TokenStream {
    let Param {
        name,
        ty,
        passing,
        role,
        ..
    } = param;
    let ([call, stream, room], label) = (
        ["call", "stream", "room"].map(local),
        name.unraw().to_string(),
    );
    let needs = callee.alignments.iter().filter(|it| it.0 == index);
    match (passing, role) {
        (_, Role::Stream) => quote!(),
        (_, Role::Handle { mutable: true }) => {
            quote!(let #name = #call.handle_mut(#label, #name, #stream);)
        }
        (_, Role::Handle { .. }) => quote!(let #name = #call.handle(#label, #name, #stream);),
        (Passing::Slice { .. }, _) => {
            let alignment = callee.alignment_of(index);
            match param.form {
                Form::Table => quote!(let #name = #call.rows(#label, #name, #alignment);),
                _ => quote!(let #name = #call.slice(#label, #name, #alignment);),
            }
        }
        (Passing::Pointer { mutable, .. }, Role::Reference { nullable: true }) => {
            let pointer = pointer(*mutable);
            quote!(let #name = #name.map_or(::core::ptr::null_mut(), |#name| #pointer(#name).cast::<::core::ffi::c_void>() as *mut ::core::ffi::c_void);)
        }
        (Passing::Pointer { element, mutable }, Role::Reference { .. }) => {
            let pointer = pointer(*mutable);
            let address = quote!(let #name = #pointer(#name).cast::<#element>() as *mut #element;);
            if Scalar::of(element).is_some() || is_void(element) || function.is_grouped {
                return address;
            }
            let (carrier, facts) = carrier(element, &label, needs, true);
            // SAFETY: the method borrows the value until it returns, and the checks have ruled out a shared write.
            quote! {
                #address
                let #room = &mut ::core::mem::MaybeUninit::uninit();
                let #name = unsafe { #carrier::refer(#call, #name, #facts, #room) };
            }
        }
        (Passing::Pointer { .. }, _) => quote!(if !#name.is_null() { #call.untracked(); }),
        (Passing::Value, _) if Scalar::of(ty).is_some() || function.is_grouped => quote!(),
        (Passing::Value, _) => {
            let (carrier, facts) = carrier(ty, &label, needs, false);
            // SAFETY: the method owns the value until it returns, and the checks have ruled out a drop.
            quote!(let #name = unsafe { #carrier::carry(#call, &raw const #name, #facts) };)
        }
    }
}

/// Lets check mode put copies in the place of the slices, once all arguments have been declared.
fn moved(params: &[Param]) -> TokenStream {
    let [call, stream] = ["call", "stream"].map(local);
    let slices = params.iter().filter_map(|param| {
        let Passing::Slice { element, .. } = &param.passing else {
            return None;
        };
        // An element that is generic has no size here, so it is counted in bytes.
        let size = match any_element(param) {
            _ if param.form == Form::Table => quote!(8),
            Some(_) => quote!(0),
            None => quote!(::core::mem::size_of::<#element>()),
        };
        let label = param.name.unraw().to_string();
        Some((&param.name, quote!((#label, #size))))
    });
    let (names, slices): (Vec<_>, Vec<_>) = slices.unzip();
    quote!(let [#(#names),*] = #call.addresses(#stream, const { &[#(#slices),*] }, [#(#names),*]);)
}

fn pointer(mutable: bool) -> TokenStream {
    match mutable {
        true => quote!(::core::ptr::from_mut),
        false => quote!(::core::ptr::from_ref),
    }
}

/// The `Carry` for a type, and the arguments that describe a value to it.
fn carrier<'a>(
    ty: &Type,
    label: &str,
    needs: impl Iterator<Item = &'a (usize, usize, usize)>,
    is_referred_to: bool,
) -> (TokenStream, TokenStream) {
    let layout = element_layout(ty);
    let float = if is_referred_to {
        quote!({ 3 * #layout.has_views(false) as u8 })
    } else {
        quote!({ #layout.float_word() })
    };
    let carrier = quote!(<__cuda::Carrier<{ #layout.words_with_views() }, { #layout.has_views(false) }, #float> as __cuda::Carry<#ty>>);
    let needs = needs.map(|(_, offset, bytes)| quote!((#offset, #bytes)));
    (
        carrier,
        quote!(&const { #layout.named(#label) }, &[#(#needs),*]),
    )
}

/// Makes the call, or leaves it to the group. `library` is given if the result is a status.
fn invoke(callee: &Callee, function: &Function, library: Option<&Library>) -> TokenStream {
    let [call, stream, group, address, raw, status] =
        ["call", "stream", "group", "address", "raw", "status"].map(local);
    let arguments = callee.params.iter().map(|it| {
        if it.role == Role::Stream {
            &raw
        } else {
            &it.name
        }
    });
    let (types, output) = (
        callee.params.iter().map(|_| quote!(_)),
        function.output.iter(),
    );
    // SAFETY: the `unsafe extern` block vouches for the signature, and the declaration or the caller for the arguments.
    let called = quote!(unsafe {
        ::core::mem::transmute::<*const ::core::ffi::c_void, unsafe extern "C" fn(#(#types),*) #(-> #output)*>(#address)(#(#arguments),*)
    });
    let symbol = &callee.item.symbol;
    let check = library.map(|library| {
        let message = match &library.message {
            Some(describe) => quote!(|#status| self.#describe(#status).map(|#status| #status as *const ::core::ffi::c_char)),
            None => quote!(|_| ::core::result::Result::Ok(::core::ptr::null())),
        };
        // SAFETY: the block vouches for its `message` function.
        quote!(|#status| unsafe { __cuda::check_status(#symbol, #status, #message) })
    });
    let check = check.iter();
    if function.is_grouped {
        return quote!(#call.defer(#group, #stream, move |#address, #raw| {
            ::core::result::Result::Ok(#called) #(.and_then(#check))*
        }));
    }
    match callee.queues_work() {
        true => quote!(#call.submit(#stream, move |#address, #raw| #called) #(.and_then(#check))*),
        false => quote!(#call.call_now(move |#address| #called) #(.and_then(#check))*),
    }
}
