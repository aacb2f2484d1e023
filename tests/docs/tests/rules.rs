//! No block of a page escapes its check.

#[path = "../build/page.rs"]
mod page;

use self::page::{Block, Kind};

fn blocks(text: &str) -> Result<Vec<Block>, String> {
    page::blocks(text, |file| {
        (file == "a.rs").then(|| "one();\n    two();\nthree();\n".into())
    })
}

#[test]
fn a_block_that_would_go_unchecked_is_refused_with_its_line() {
    for (block, reason) in [
        ("```\nx\n```", "names its language"),
        ("```rs\nx\n```", "names its language"),
        ("    x", "names its language"),
        ("```rust,ignore\nx\n```", "`ignore` is none of"),
        ("```rust,compile_fail\nx\n```", "at fault"),
        ("```cuda\nx\n```", "with its name"),
        ("```rust\n// from b.rs\n```", "no file `b.rs`"),
        ("```rust\n// from a.rs\nfour();\n```", "`four();`"),
        ("```rust\n// from a.rs\ntwo();\none();\n```", "`one();`"),
    ] {
        let error = blocks(&format!("Text\n\n{block}\n")).unwrap_err();
        assert!(
            error.starts_with("3: ") && error.contains(reason),
            "{error}"
        );
    }
}

#[test]
fn a_true_excerpt_is_not_compiled_again() {
    assert_eq!(
        blocks("```rust\n// from a.rs\none();\n// ...\n  three();\n```"),
        Ok(vec![])
    );
}

#[test]
fn hidden_code_goes_around_the_blocks_that_it_is_for() {
    let page = "<!-- test every block\nall\n-->\n<!-- test\nbefore\nBLOCK\nafter\n-->\n\
                ```rust\nfirst\n```\n- item\n\n  ```rust\n  second\n  ```\n";
    let found = blocks(page).unwrap();
    let code = found.iter().map(|block| block.code.replace('\n', " "));
    assert_eq!(
        code.collect::<Vec<_>>(),
        ["all { before first  after } ", "all { second } "]
    );
}

#[test]
fn a_page_checked_out_on_windows_reads_the_same() {
    let page = "```cuda\n// kernels/a.cu\n// é\n```\n";
    let saved = blocks(&page.replace('\n', "\r\n"));
    assert_eq!(saved, blocks(page));
    assert_eq!(saved.unwrap()[0].kind, Kind::Kernels("kernels/a.cu".into()));
}
