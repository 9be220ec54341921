//! Reads a query into a plain tree of fields, with its fragments, variables and directives applied, and prices it.

use std::collections::{BTreeMap, BTreeSet};

use graphql_parser::query::{self as ast, Definition, OperationDefinition, Selection, Type, TypeCondition};
use serde_json::{Map, Value, json};

pub struct Document {
    pub name: Option<String>,
    pub fields: Vec<Field>,
    pub size: Size,
    /// Even those that a directive leaves out, since GitHub checks them too.
    mentioned: BTreeSet<String>,
}

pub struct Field {
    /// Its alias, or its name.
    pub key: String,
    pub name: String,
    /// Without those that are null.
    pub arguments: Map<String, Value>,
    /// The types of the fragments that it stands in.
    pub conditions: Vec<String>,
    pub fields: Vec<Field>,
}

/// The most that a query could fetch.
#[derive(Default)]
pub struct Size {
    pub nodes: u64,
    fetches: u64,
}

impl Size {
    pub fn cost(&self) -> u64 {
        ((self.fetches + 50) / 100).max(1)
    }

    fn add(&mut self, fields: &[Field], parents: u64) -> Result<(), String> {
        for field in fields {
            let page = field.argument("first").as_u64().or(field.argument("last").as_u64());
            let lists = field.fields.iter().any(|inner| inner.name == "nodes" || inner.name == "edges");
            match page {
                Some(size @ 1..=100) => {
                    self.fetches += parents;
                    self.nodes += parents * size;
                }
                None if !lists => {}
                _ => return Err(format!("{} needs `first` or `last` from 1 to 100", field.name)),
            }
            self.add(&field.fields, parents * page.unwrap_or(1))?;
        }
        Ok(())
    }
}

impl Field {
    pub fn argument(&self, name: &str) -> &Value {
        self.arguments.get(name).unwrap_or(&Value::Null)
    }

    /// Whether a list argument is absent or holds `value`. A single value counts as a list of one.
    pub fn admits(&self, name: &str, value: &str) -> bool {
        match self.argument(name) {
            Value::Null => true,
            Value::Array(values) => values.iter().any(|candidate| candidate == value),
            single => single == value,
        }
    }
}

impl Document {
    /// Reads a request's body, and refuses what GitHub's validation would.
    pub fn read(body: &Value) -> Result<Self, String> {
        let text = body["query"].as_str().ok_or("no query")?;
        let parsed = ast::parse_query::<&str>(text).map_err(|error| error.to_string())?;
        let mut reader = Reader::default();
        let mut queries = Vec::new();
        for definition in &parsed.definitions {
            match definition {
                Definition::Fragment(fragment) => {
                    if reader.fragments.insert(fragment.name, fragment).is_some() {
                        return Err(format!("two fragments named {}", fragment.name));
                    }
                }
                Definition::Operation(OperationDefinition::SelectionSet(set)) => queries.push((None, &[][..], set)),
                Definition::Operation(OperationDefinition::Query(query)) => {
                    queries.push((query.name, &query.variable_definitions, &query.selection_set));
                }
                Definition::Operation(_) => return Err("only queries are modelled".into()),
            }
        }
        let [(name, variables, selection)] = queries[..] else { return Err("not exactly one operation".into()) };
        for variable in variables {
            let value = match (body["variables"].get(variable.name), &variable.default_value) {
                (Some(given), _) => given.clone(),
                (None, Some(default)) => reader.value(default)?,
                (None, None) => Value::Null,
            };
            if !fits(&value, &variable.var_type) {
                return Err(format!("${} is {value}, not {}", variable.name, variable.var_type));
            }
            reader.variables.insert(variable.name, value);
        }

        let fields = reader.fields(selection, &[])?;
        let unused_variable = reader.variables.keys().find(|name| !reader.used_variables.contains(*name));
        let unused_fragment = reader.fragments.keys().find(|name| !reader.used_fragments.contains(*name));
        if let Some(name) = unused_variable.or(unused_fragment) {
            return Err(format!("{name} is declared and not used"));
        }
        let mut size = Size::default();
        size.add(&fields, 1)?;
        Ok(Self { name: name.map(String::from), fields, size, mentioned: reader.mentioned })
    }

    pub fn selects(&self, field: &str) -> bool {
        self.mentioned.contains(field)
    }
}

fn fits<'a>(value: &Value, kind: &Type<'a, &'a str>) -> bool {
    match (kind, value) {
        (Type::NonNullType(inner), _) => !value.is_null() && fits(value, inner),
        (_, Value::Null) => true,
        (Type::ListType(inner), Value::Array(values)) => values.iter().all(|value| fits(value, inner)),
        (Type::ListType(inner), _) => fits(value, inner),
        (Type::NamedType("Int"), _) => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        (Type::NamedType("Boolean"), _) => value.is_boolean(),
        (Type::NamedType(_), _) => value.is_string() || value.is_object(),
    }
}

#[derive(Default)]
struct Reader<'a, 'text> {
    fragments: BTreeMap<&'text str, &'a ast::FragmentDefinition<'text, &'text str>>,
    variables: BTreeMap<&'text str, Value>,
    used_fragments: BTreeSet<&'text str>,
    used_variables: BTreeSet<&'text str>,
    mentioned: BTreeSet<String>,
}

impl<'text> Reader<'_, 'text> {
    fn fields(
        &mut self,
        set: &ast::SelectionSet<'text, &'text str>,
        conditions: &[String],
    ) -> Result<Vec<Field>, String> {
        let within = |condition: Option<&TypeCondition<'text, &'text str>>| -> Vec<String> {
            conditions.iter().cloned().chain(condition.map(|TypeCondition::On(kind)| kind.to_string())).collect()
        };
        let mut fields = Vec::new();
        for selection in &set.items {
            let (directives, found) = match selection {
                Selection::Field(field) => (&field.directives, vec![self.field(field, within(None))?]),
                Selection::InlineFragment(inline) => {
                    (&inline.directives, self.fields(&inline.selection_set, &within(inline.type_condition.as_ref()))?)
                }
                Selection::FragmentSpread(spread) => {
                    let name = spread.fragment_name;
                    let fragment = *self.fragments.get(name).ok_or_else(|| format!("no fragment {name}"))?;
                    self.used_fragments.insert(name);
                    (&spread.directives, self.fields(&fragment.selection_set, &within(Some(&fragment.type_condition)))?)
                }
            };
            let mut included = true;
            for directive in directives {
                included &= (self.arguments(&directive.arguments)?["if"] == true) == (directive.name == "include");
            }
            fields.extend(found.into_iter().filter(|_| included));
        }
        Ok(fields)
    }

    fn field(&mut self, field: &ast::Field<'text, &'text str>, conditions: Vec<String>) -> Result<Field, String> {
        self.mentioned.insert(field.name.into());
        Ok(Field {
            key: field.alias.unwrap_or(field.name).into(),
            name: field.name.into(),
            arguments: self.arguments(&field.arguments)?,
            conditions,
            fields: self.fields(&field.selection_set, &[])?,
        })
    }

    fn arguments(
        &mut self,
        pairs: &[(&'text str, ast::Value<'text, &'text str>)],
    ) -> Result<Map<String, Value>, String> {
        let mut arguments = Map::new();
        for (name, value) in pairs {
            arguments.insert(name.to_string(), self.value(value)?);
        }
        arguments.retain(|_, value| !value.is_null());
        Ok(arguments)
    }

    fn value(&mut self, value: &ast::Value<'text, &'text str>) -> Result<Value, String> {
        Ok(match value {
            ast::Value::Variable(name) => {
                self.used_variables.insert(name);
                self.variables.get(name).ok_or_else(|| format!("${name} is not declared"))?.clone()
            }
            ast::Value::Int(number) => json!(number.as_i64()),
            ast::Value::Float(number) => json!(number),
            ast::Value::String(text) => json!(text),
            ast::Value::Boolean(truth) => json!(truth),
            ast::Value::Null => Value::Null,
            ast::Value::Enum(name) => json!(name),
            ast::Value::List(values) => values.iter().map(|value| self.value(value)).collect::<Result<_, _>>()?,
            ast::Value::Object(pairs) => self.arguments(&Vec::from_iter(pairs.clone()))?.into(),
        })
    }
}
