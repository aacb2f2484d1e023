use std::fs;

fn faults(files: &[(&str, &str)], layout: Option<&[&[&str]]>) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    super::faults(folder.path(), layout).unwrap()
}

/// The faults of a crate in which `a/inner.rs` imports `b.rs`, and `b.rs` holds `code`.
fn faults_with(code: &str) -> Vec<String> {
    let files = [
        (
            "lib.rs",
            "mod a; mod b; pub use a::A as Renamed; pub use a::*;",
        ),
        (
            "a/mod.rs",
            "pub mod inner; pub(crate) use self::inner::{A, Made, inner};",
        ),
        (
            "a/inner.rs",
            "use crate::b::B; pub struct A; make!(Made); fn inner() {}",
        ),
        ("b.rs", &format!("pub struct B; {code}")),
    ];
    faults(&files, None)
}

fn circle_through(name: &str) -> [String; 1] {
    let back = format!("b.rs imports {name} from a/inner.rs");
    [format!(
        "circle:\n    a/inner.rs imports B from b.rs\n    {back}"
    )]
}

#[test]
fn every_way_to_name_an_item_leads_to_its_file() {
    for code in [
        "use crate::a::inner::A;",
        "use crate::{a::{self, A as _}};",
        "use crate::Renamed;",
        "use crate::A;",
        "use super::a::*; fn f(_: A) {}",
        "use crate::a::{self}; fn f() { a::A::new(); }",
        "fn f() { use crate::a::A; }",
        "fn f() -> Vec<super::a::A> {}",
        "fn f() { assert!(0..crate::a::A::MAX); }",
        "macro_rules! m { ($x:expr) => { $crate::a::A::new($x) } }",
        "m! { use crate::{a::{A}}; }",
        "#[error(\"{}\", crate::A::NAME)] struct E;",
        "pub use crate::a::A; fn f(_: A) {}",
        "mod inline { use super::super::A; }",
        "#[cfg(not(test))] use crate::A;",
        "#[cfg(any(test, unix))] use crate::A;",
    ] {
        assert_eq!(faults_with(code), circle_through("A"), "{code}");
    }
    assert_eq!(faults_with("use crate::Made;"), circle_through("Made"));
    let function = "fn f() { crate::a::inner() }";
    assert_eq!(faults_with(function), circle_through("inner"));
}

#[test]
fn re_exports_docs_and_tests_are_no_imports() {
    for code in [
        "pub use crate::a::A;",
        "pub(crate) use crate::a::A; m!(x.A, $A, ::other::A, other::A);",
        "/// See [`crate::a::A`].\npub(in crate::a) fn f() {}",
        "#[cfg(test)] mod tests { use crate::A; }",
        "#[cfg(test)] mod in_a_file_that_is_not_read;",
        "#[cfg(all(test, unix))] use crate::A;",
        "impl B { #[cfg(test)] fn f(_: crate::A) {} }",
        "fn f() { #[cfg(test)] crate::A::new(); }",
        "use crate::a::*; use other::A; use log; fn f(_: A) {}",
    ] {
        assert_eq!(faults_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_long_circle_is_reported_once() {
    let files = [
        ("lib.rs", "#[macro_use] mod c; mod b; mod a; mod outside;"),
        ("a.rs", "struct A; include!(\"included.rs\");"),
        ("included.rs", "use crate::b::{B, f};"),
        ("b.rs", "struct B; fn f() { m!() }"),
        ("c.rs", "macro_rules! m { () => { $crate::a::A } }"),
        ("outside.rs", "use crate::a::A;"),
    ];
    let circle = "circle:
    a.rs imports B, f from b.rs
    b.rs imports m from c.rs
    c.rs imports A from a.rs";
    assert_eq!(faults(&files, None), [circle]);
}

#[test]
fn a_file_imports_only_from_its_own_row_and_earlier_ones() {
    let files = [
        (
            "lib.rs",
            "mod a; mod b; mod c; mod stray; use c::C; struct Root;",
        ),
        ("a.rs", "mod deep; struct A;"),
        ("a/deep.rs", "use crate::{C, Root, b::B};"),
        ("b.rs", "struct B;"),
        ("c.rs", "use crate::a::A; struct C;"),
        ("stray.rs", ""),
    ];
    assert_eq!(
        faults(&files, Some(&[&["a", "b"], &["c"]])),
        [
            "`stray` is in no row; move it, or add it to `LAYOUT` in xtask/src/imports",
            "later row: a/deep.rs imports C from c.rs",
            "later row: a/deep.rs imports Root from lib.rs",
        ]
    );
}
