<service id="message-service" class="flex.messaging.services.MessageService">
  <!-- Web clients talk to each other, and ZeroMQ programs can listen on 5551. -->
  <destination id="Chat">
    <properties>
      <zmq>
        <publish-uri>tcp://127.0.0.1:5551</publish-uri>
        <subscribe-uri>tcp://localhost:5551</subscribe-uri>
        <type>topic</type>
        <serializer>json</serializer>
      </zmq>
    </properties>
  </destination>

  <!-- What is posted here goes to the PULL programs on 5552 in turn. -->
  <destination id="Jobs">
    <properties>
      <zmq>
        <publish-uri>tcp://127.0.0.1:5552</publish-uri>
        <type>queue</type>
        <serializer>json</serializer>
        <message-factory>raw</message-factory>
      </zmq>
    </properties>
  </destination>

  <!-- The events of a Symbol node, decoded. -->
  <destination id="Symbol">
    <properties>
      <zmq>
        <subscribe-uri>tcp://localhost:7902</subscribe-uri>
        <type>topic</type>
        <message-factory>symbol</message-factory>
      </zmq>
    </properties>
  </destination>
</service>
