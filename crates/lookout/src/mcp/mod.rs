//! `lookout mcp`: the goal tools over standard input and output. This is the only file that knows the SDK.

mod once;

use lookout_hosts::{caller, registry};
use lookout_protocol::{Client, Error, Result};
use lookout_ui::tools;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::Value;

pub(crate) use self::once::once;

struct Server {
    client: Client,
    host: Option<String>,
}

pub(crate) fn serve(client: Client, host: Option<String>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::cannot("start"))?;
    let served = runtime.block_on(async {
        let running = Server { client, host }.serve(rmcp::transport::stdio()).await;
        running
            .map_err(Error::cannot("serve the tools, which a host starts over MCP"))?
            .waiting()
            .await
            .map_err(Error::cannot("serve"))
    });
    // A thread may still be reading standard input.
    runtime.shutdown_background();
    served.map(drop)
}

impl Server {
    fn offers(&self, tool: &str) -> bool {
        self.host.as_deref().and_then(registry::kind).is_none_or(|kind| kind.offers_tool(tool))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lookout", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |(name, description, schema): (&'static str, &'static str, Value)| {
            Tool::new(name, description, schema.as_object().cloned().unwrap_or_default())
        };
        Ok(ListToolsResult::with_all_items(
            tools::definitions().into_iter().filter(|(name, ..)| self.offers(name)).map(tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut client = self.client.clone();
        client.identity.claim = caller::of_tool_call(self.host.as_deref(), &context.meta).or(client.identity.claim);
        let call = move || tools::call(&client, &request.name, Value::Object(request.arguments.unwrap_or_default()));
        let result = match tokio::task::spawn_blocking(call).await.map_err(Error::cannot("call the tool")).flatten() {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("Refused: {error}."))]),
        };
        Ok(result.into())
    }
}
