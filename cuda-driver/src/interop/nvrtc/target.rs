//! The architecture to compile for.

use crate::Version;
use crate::error::{Error, ErrorKind, Result};

/// The first compute capability that has instructions which later ones lack, and so a name that ends in `a`.
const FIRST_SPECIFIC: u32 = 90;

/// What was asked for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wanted<'a> {
    Device(Version),
    /// `90a`, `9.0a` or `sm_90a`.
    Named(&'a str),
}

/// What NVRTC is told.
#[derive(Debug, PartialEq)]
pub(super) struct Target {
    /// `90a`.
    pub(super) name: String,
    /// Whether the driver is left to make the machine code.
    pub(super) is_ptx: bool,
}

impl Wanted<'_> {
    /// `known` are the compute capabilities that NVRTC `version` supports, as in 90.
    pub(super) fn choose(self, known: &[u32], version: Version) -> Result<Target> {
        let machine_code = |name| {
            Ok(Target {
                name,
                is_ptx: false,
            })
        };
        let missing = match self {
            Self::Named(name) => {
                let name = name.strip_prefix("sm_").unwrap_or(name).replace('.', "");
                match name.strip_suffix(['a', 'f']).unwrap_or(&name).parse() {
                    Ok(number) if known.contains(&number) => return machine_code(name),
                    _ => name,
                }
            }
            Self::Device(Version { major, minor }) => {
                let number = major * 10 + minor;
                match known.iter().filter(|&&it| it <= number).max() {
                    // A driver is never older than its device, so it reads the PTX of an NVRTC that is.
                    Some(&older) if older < number => {
                        return Ok(Target {
                            name: older.to_string(),
                            is_ptx: true,
                        });
                    }
                    Some(FIRST_SPECIFIC..) => return machine_code(format!("{number}a")),
                    Some(_) => return machine_code(number.to_string()),
                    None => number.to_string(),
                }
            }
        };
        let known = Vec::from_iter(known.iter().map(u32::to_string)).join(", ");
        let problem = format!(
            "NVRTC {version} does not compile for `sm_{missing}`, only for {known}; install one that does"
        );
        Err(Error::new(ErrorKind::Unsupported, problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_gets_all_its_instructions_or_else_the_newest_ptx() {
        let version = Version {
            major: 12,
            minor: 0,
        };
        let choose = |major, minor| {
            let target = Wanted::Device(Version { major, minor }).choose(&[75, 86, 90], version);
            target.map(|it| (it.name, it.is_ptx)).ok()
        };
        assert_eq!(choose(8, 6), Some(("86".into(), false)));
        assert_eq!(choose(9, 0), Some(("90a".into(), false)));
        assert_eq!(choose(12, 0), Some(("90".into(), true)));
        assert_eq!(choose(7, 0), None);
        for name in ["90a", "9.0a", "sm_90a"] {
            assert_eq!(
                Wanted::Named(name).choose(&[90], version).unwrap().name,
                "90a"
            );
        }
    }
}
