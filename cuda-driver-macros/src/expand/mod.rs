//! Writes the generated type. It only describes and forwards: the logic is in `cuda-driver`.

mod arguments;
mod compiled;
mod function;
mod head;
mod launcher;
mod library;

use proc_macro2::TokenStream;
use quote::quote;
use syn::Attribute;
use syn::ext::IdentExt;

use self::head::{doc_or, method_head};
use crate::source::Image;
use crate::syntax::{Block, Callee, Form, Item, Param, Variable, imports};

pub(crate) fn block(block: &Block, image: Option<&Image>) -> TokenStream {
    let Block {
        attrs,
        vis,
        name,
        promise,
        ..
    } = block;
    let lints: Vec<_> = attrs.iter().filter(|attr| is_lint(attr)).collect();
    let (summary, held, items, methods) = match &block.library {
        Some(library) => (
            "C functions, ready to be called.",
            quote!(Functions),
            quote!(),
            library::methods(block, library, image),
        ),
        None => (
            "A module's kernels, loaded.",
            quote!(Bound<#name>),
            TokenStream::from_iter([declarations(block), compiled::expand(block)]),
            methods(block, image),
        ),
    };
    let (fallback, imports) = (doc_or(attrs, summary), imports());
    let (expectations, attrs): (Vec<_>, Vec<_>) = attrs
        .iter()
        .partition(|attr| attr.path().is_ident("expect"));
    let allowed = block.library.as_ref().map(|_| {
        quote!(#[allow(
            clippy::missing_transmute_annotations,
            clippy::not_unsafe_ptr_arg_deref,
            improper_ctypes_definitions,
            non_camel_case_types,
            unused_unsafe,
            unused_variables
        )])
    });

    quote! {
        #(#attrs)*
        #fallback
        #[derive(Clone, Debug)]
        #vis struct #name(::cuda_driver::__private::#held);

        // With the user's own tokens, so that the `unsafe_code` lint sees what it would have.
        #(#lints)*
        #(#expectations)*
        #promise

        #(#lints)*
        const _: () = {
            #imports
            #items

            #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, non_snake_case)]
            #allowed
            impl #name {
                #methods
            }
        };
    }
}

/// The table of a block's kernels and variables.
fn declarations(block: &Block) -> TokenStream {
    let label = block.name.to_string();
    let kernels = block.callees.iter().map(kernel_entry);
    let variables = block.variables.iter().map(variable_entry);
    quote! {
        static __DECLARED: __cuda::Declarations = __cuda::Declarations {
            name: #label,
            kernels: &[#(#kernels)*],
            variables: &[#(#variables)*],
        };
    }
}

/// What goes in the `impl` for a block of kernels.
fn methods(block: &Block, image: Option<&Image>) -> TokenStream {
    let load = block.source.is_some().then(|| load(image));
    let launchers = (block.callees.iter().enumerate())
        .map(|kernel| launcher::expand(kernel, block.source.is_some()));
    let accessors = block.variables.iter().enumerate().map(accessor);
    quote! {
        #load

        /// Loads PTX, a cubin or a fatbin that is given at run time, and checks the
        /// declarations against it as far as the image and the driver can tell.
        ///
        /// # Errors
        /// If the image is damaged or refused by the driver, or contradicts a declaration.
        ///
        /// # Safety
        /// The image is a compiler's output, and every declaration of this type is true
        /// of it, `safe` included. For a cubin or fatbin, which does not show what its kernels do,
        /// you also vouch for all that `cuda_driver::Module::load` lists. Its launches are
        /// ordered by the variables that are declared, and by no others.
        #[allow(dead_code)]
        pub unsafe fn load_image(
            context: &::cuda_driver::Context,
            image: &[u8],
        ) -> ::cuda_driver::Result<Self> {
            // SAFETY: the caller vouches for the image.
            unsafe { __cuda::Bound::load(context, &__DECLARED, image) }.map(Self)
        }

        /// The module, in which kernels can be looked up by name.
        #[allow(dead_code)]
        pub fn module(&self) -> &::cuda_driver::Module {
            __cuda::Bound::module(&self.0)
        }

        #(#launchers)*
        #(#accessors)*
    }
}

fn is_lint(attr: &Attribute) -> bool {
    ["allow", "warn", "deny", "forbid"]
        .iter()
        .any(|level| attr.path().is_ident(level))
}

/// The `load` method. Without an image an error has been reported, and only its type matters.
fn load(image: Option<&Image>) -> TokenStream {
    let bytes = match image {
        Some(Image { path, .. }) => quote!(::core::include_bytes!(#path)),
        None => quote!(&[]),
    };
    let record = match image.and_then(|image| image.record.as_ref()) {
        Some(path) => quote!(Some(::core::include_str!(#path))),
        None => quote!(None),
    };
    quote! {
        /// Loads the kernels, which are embedded in the program, into a context.
        ///
        /// # Errors
        /// If the driver refuses the image, with its compiler's log.
        pub fn load(context: &::cuda_driver::Context) -> ::cuda_driver::Result<Self> {
            let record = ::core::option::Option::#record;
            // SAFETY: the `unsafe extern` block vouches for this image.
            unsafe { __cuda::Bound::embedded(context, &__DECLARED, #bytes, record) }.map(Self)
        }
    }
}

/// An element of a table, which keeps its place when `cfg` removes the item.
fn entry(item: &Item, kind: &TokenStream, fields: &TokenStream) -> TokenStream {
    let (name, symbol, cfgs) = (item.name.unraw().to_string(), &item.symbol, &item.cfgs);
    let present =
        quote!(::core::option::Option::Some(#kind { name: #name, symbol: #symbol, #fields }),);
    if cfgs.is_empty() {
        return present;
    }
    quote!(#[cfg(all(#(#cfgs),*))] #present #[cfg(not(all(#(#cfgs),*)))] ::core::option::Option::None,)
}

fn kernel_entry(
    Callee {
        item,
        params,
        launch,
        alignments,
        ..
    }: &Callee,
) -> TokenStream {
    // The rows of a table are checked apart.
    let alignments = alignments
        .iter()
        .filter(|it| params[it.0].form != Form::Table);
    let params = params.iter().map(Param::named);
    let needs_required_block = launch.grid.is_some() && launch.block.is_none();
    let alignments = alignments.map(|(param, offset, bytes)| quote!((#param, #offset, #bytes)));
    let fields = quote! {
        params: &[#(#params),*],
        alignments: &[#(#alignments),*],
        needs_required_block: #needs_required_block
    };
    entry(item, &quote!(__cuda::DeclaredKernel), &fields)
}

fn variable_entry(
    Variable {
        item,
        ty,
        written,
        is_const,
        ..
    }: &Variable,
) -> TokenStream {
    let fields =
        quote!(bytes: ::core::mem::size_of::<#ty>(), written: #written, is_const: #is_const);
    entry(item, &quote!(__cuda::DeclaredVariable), &fields)
}

fn accessor((index, variable): (usize, &Variable)) -> TokenStream {
    let head = method_head(
        &variable.item,
        &format!(
            " The module's variable `{}`, as a buffer.",
            variable.item.name
        ),
        " Every kernel stays sound with the values that are written to the buffer.",
    );
    let (name, element) = (variable.accessor(), &variable.element);
    quote! {
        #head #name(&self) -> ::cuda_driver::Result<::cuda_driver::DeviceBuffer<#element>> {
            // SAFETY: the declaration or the caller vouches for what may be written.
            unsafe { __cuda::Bound::variable(&self.0, #index) }
        }
    }
}
