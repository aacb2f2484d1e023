//! Finds a page's code blocks, and refuses any that would go unchecked.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// Languages that nothing here compiles.
const UNCHECKED: [&str; 8] = ["c", "cpp", "dot", "json", "python", "sh", "text", "toml"];
/// What may follow `rust,`. All but the first two are arguments of `#[cuda_test]`.
const OPTIONS: [&str; 6] = [
    "no_run",
    "compile_fail",
    "gpu",
    "two_devices",
    "own_process",
    "may_leak",
];
/// Where a hidden comment has the block go, if not at its end.
const PLACE: &str = "BLOCK";
/// Marks the lines that keep a `compile_fail` block from compiling.
pub const ERROR_MARK: &str = "// error";

/// A block to compile.
#[derive(Debug, PartialEq)]
pub struct Block {
    /// The line of its opening fence.
    pub line: usize,
    pub kind: Kind,
    /// Its text, with the hidden code around it.
    pub code: String,
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// Rust, with its options.
    Rust(Vec<String>),
    /// The CUDA source of this name.
    Kernels(String),
}

/// The blocks to compile. `read` gives the text of a file in the repository, if there is one.
pub fn blocks(page: &str, read: impl Fn(&str) -> Option<String>) -> Result<Vec<Block>, String> {
    let page = page.replace("\r\n", "\n");
    let (mut blocks, mut for_all, mut for_next) = (Vec::new(), String::new(), String::new());
    let mut events = Parser::new(&page).into_offset_iter();
    while let Some((event, range)) = events.next() {
        let Event::Start(tag @ (Tag::CodeBlock(_) | Tag::HtmlBlock)) = event else {
            continue;
        };
        let inner = events.by_ref().map_while(|(event, _)| match event {
            Event::Text(text) | Event::Html(text) => Some(text.into_string()),
            _ => None,
        });
        let text: String = inner.collect();
        let Tag::CodeBlock(fence) = tag else {
            let hidden = |opening| text.trim().strip_prefix(opening)?.strip_suffix("-->");
            for_all.extend(hidden("<!-- test every block\n"));
            for_next.extend(hidden("<!-- test\n"));
            continue;
        };
        let line = page[..range.start].matches('\n').count() + 1;
        let info = match &fence {
            CodeBlockKind::Fenced(info) => info,
            CodeBlockKind::Indented => "",
        };
        let kind = classify(info, &text, &read).map_err(|error| format!("{line}: {error}"))?;
        let code = match kind {
            Some(Kind::Rust(_)) => surround(&for_all, &std::mem::take(&mut for_next), &text),
            _ => text,
        };
        blocks.extend(kind.map(|kind| Block { line, kind, code }));
    }
    Ok(blocks)
}

pub fn is_program(code: &str) -> bool {
    code.lines().any(|line| line.starts_with("fn main("))
}

fn surround(for_all: &str, for_this: &str, code: &str) -> String {
    let (before, after) = for_this.split_once(PLACE).unwrap_or((for_this, ""));
    if is_program(code) {
        format!("{before}{code}{after}")
    } else {
        format!("{for_all}{{\n{before}{code}{after}}}\n")
    }
}

/// How to compile a block, unless it needs no compiling.
fn classify(
    info: &str,
    code: &str,
    read: impl Fn(&str) -> Option<String>,
) -> Result<Option<Kind>, String> {
    let (first, rest) = code.split_once('\n').unwrap_or_default();
    let comment = first.strip_prefix("// ").or(first.strip_prefix("# "));
    if let Some(file) = comment.and_then(|comment| comment.strip_prefix("from "))
        && !file.contains(' ')
    {
        let source = read(file).ok_or(format!("the repository has no file `{file}`"))?;
        return match first_line_not_in(&source, rest) {
            Some(line) => Err(format!(
                "`{file}` lacks the line `{line}`, or has it elsewhere"
            )),
            None => Ok(None),
        };
    }
    let mut words = info.split(',').map(|word| word.trim().to_owned());
    match words.next().unwrap_or_default().as_str() {
        "rust" => {
            let mut options: Vec<_> = words.collect();
            if let Some(unknown) = options.iter().find(|it| !OPTIONS.contains(&it.as_str())) {
                return Err(format!("`{unknown}` is none of {}", OPTIONS.join(", ")));
            }
            if options.iter().any(|it| it == "compile_fail") && !code.contains(ERROR_MARK) {
                return Err(format!(
                    "end the line that is at fault with `{ERROR_MARK}: ...`"
                ));
            }
            if comment == Some("build.rs") {
                options.push("no_run".into());
            }
            Ok(Some(Kind::Rust(options)))
        }
        "cuda" => match comment.filter(|file| file.ends_with(".cu")) {
            Some(file) => Ok(Some(Kind::Kernels(file.into()))),
            None => Err("start a CUDA block with its name, as in `// kernels/blas.cu`".into()),
        },
        language if UNCHECKED.contains(&language) => Ok(None),
        _ => Err(format!(
            "a block needs a fence that names its language: rust, cuda, {}",
            UNCHECKED.join(", ")
        )),
    }
}

/// An excerpt may be indented otherwise and leave lines out, but must keep their order.
fn first_line_not_in<'a>(source: &str, excerpt: &'a str) -> Option<&'a str> {
    let mut source = source.lines().map(str::trim);
    (excerpt.lines().map(str::trim))
        .filter(|line| !matches!(*line, "" | "// ..." | "# ..."))
        .find(|line| !source.any(|it| it == *line))
}
