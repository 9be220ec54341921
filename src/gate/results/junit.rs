//! JUnit XML, and the TRX files of `dotnet test`.

use std::io::BufRead;

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::{Collector, Status};

/// A `testcase` whose end has not been read yet.
struct Case {
    class: String,
    name: String,
    status: Status,
    message: String,
}

pub fn read(content: impl BufRead, tests: &mut Collector) {
    let mut reader = quick_xml::Reader::from_reader(content);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut case, mut in_failure) = (Vec::new(), None, false);
    while let Ok(event) = reader.read_event_into(&mut buffer) {
        match (&event, &mut case) {
            (Event::Eof, _) => break,
            (Event::Start(tag), None) if tag.name().0 == "testcase" => {
                let (class, name) = (attribute(tag, "classname"), attribute(tag, "name"));
                case = Some(Case { class, name, status: Status::Passed, message: String::new() });
            }
            (Event::Start(tag), None) if tag.name().0 == "UnitTestResult" => {
                let status = match attribute(tag, "outcome").as_str() {
                    "Passed" => Status::Passed,
                    "NotExecuted" | "Inconclusive" => Status::Skipped,
                    _ => Status::Failed,
                };
                let full = attribute(tag, "testName");
                let dot = full.split('(').next().and_then(|method| method.rfind('.'));
                let (class, name) = dot.map_or(("", full.as_str()), |dot| (&full[..dot], &full[dot + 1..]));
                case = Some(Case { class: class.into(), name: name.into(), status, message: String::new() });
            }
            (Event::Start(tag), Some(case)) => match tag.name().0 {
                "failure" | "error" | "ErrorInfo" => {
                    in_failure = true;
                    case.message += &format!("{}\n", attribute(tag, "message"));
                    if tag.name().0 != "ErrorInfo" {
                        case.status = Status::Failed;
                    }
                }
                "skipped" if case.status == Status::Passed => case.status = Status::Skipped,
                _ => {}
            },
            (Event::Text(text), Some(case)) if in_failure => case.message += &text.xml10_content(),
            (Event::CData(text), Some(case)) if in_failure => case.message += &text.xml10_content(),
            (Event::GeneralRef(entity), Some(case)) if in_failure => {
                case.message +=
                    &quick_xml::escape::unescape(&format!("&{};", entity.xml10_content())).unwrap_or_default();
            }
            (Event::End(tag), Some(Case { class, name, status, message })) => match tag.name().0 {
                "testcase" | "UnitTestResult" => {
                    tests.add([class.as_str(), name], *status, message);
                    case = None;
                }
                "failure" | "error" | "ErrorInfo" => in_failure = false,
                _ => {}
            },
            _ => {}
        }
        buffer.clear();
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = tag.try_get_attribute(name) else { return String::new() };
    attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or(attribute.value.clone()).into_owned()
}
